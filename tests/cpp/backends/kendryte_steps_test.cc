// The steps that need no nncase.

#include "backends/kendryte/steps.h"

#include "kendryte_models.h"
#include "support/errors.h"

namespace octile::kendryte {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

TEST(KendryteSteps, LoweringKeepsTheResultsAndFixesEveryShape) {
  const Graph model = newer_forms();
  const Sample sample{{"x", noise({2, 3, 8, 8}, 1)}};
  const std::vector<Tensor> expected = Session(model).run(sample);
  for (const std::string chip : {"k210", "k230"}) {
    Graph graph = fix_shapes(model, sample, {});
    lower(chip, graph);
    EXPECT_EQ(graph.opset(), 17);
    check_model(graph);
    check_graph(chip, graph);
    EXPECT_EQ(graph.find_node("batch"), kNone);
    for (const NodeId id : ordered_nodes(graph)) EXPECT_TRUE(graph.value(graph.node(id).output()).fixed_shape());
    const std::vector<Tensor> outputs = Session(graph).run(sample);
    const double least = chip == "k210" ? 60 : 90;  // its Erf is an approximation
    EXPECT_GT(decibels(expected[0], outputs.at(0)), least);
    EXPECT_GT(decibels(expected[1], outputs.at(1)), least);
  }
}

TEST(KendryteSteps, NamesUnsupportedNodesButNotThoseThatFold) {
  Net net;
  const ValueId x = net.input("x", {-1, 4});
  const ValueId ones = net.op("ones", "ConstantOfShape", {net.op("shape", "Shape", {x})});
  const Graph graph = net.finish({net.op("slope", "Tan", {x}), net.op("folded", "Atan", {ones})});
  EXPECT_THAT(error_of([&] { check_kendryte("k210", graph, {}); }),
              AllOf(HasSubstr("Tan ('slope')"), Not(HasSubstr("folded")), Not(HasSubstr("ones"))));
}

TEST(KendryteSteps, NamesAFeatureMapThatTheKpuCannotHold) {
  Net net;
  const Graph graph = net.finish({net.conv("wide", net.input("x", {1, 3, 240, 320}), 3, 32)});
  EXPECT_THAT(error_of([&] { check_graph("k210", graph); }, ErrorKind::limit), HasSubstr("node 'wide' take 2.7 MB"));
  EXPECT_NO_THROW(check_graph("k230", graph));
}

TEST(KendryteSteps, RefusesOptionsWithoutEffect) {
  Graph graph = two_layers({1, 3, 8, 8});
  EXPECT_THAT(error_of([&] { check_kendryte("k210", graph, {.activations = Activations::int16}); }),
              HasSubstr("--activations"));
  EXPECT_THAT(error_of([] { check_switches("k210", {.w_quant_type = "int16"}); }), HasSubstr("w_quant_type"));
  EXPECT_THAT(error_of([] { check_switches("k230", {.dump_ir = true}); }), HasSubstr("dump_dir"));
  const Options cropped{.preprocess = "imagenet", .bake_preprocessing = Layout::nchw, .input_size = ImageSize{16, 16}};
  EXPECT_THAT(error_of([&] { check_kendryte("k210", graph, cropped); }), HasSubstr("--letterbox"));
  graph.node(graph.find_node("second")).frozen = true;
  EXPECT_THAT(error_of([&] { check_kendryte("k230", graph, {}); }), HasSubstr("'second' is excluded"));
}

TEST(KendryteSteps, ClipsOnlyWhatTheKpuComputesAndTellsWhichBoundsAreNotReached) {
  const std::vector<Sample> samples{{{"x", noise({1, 3, 8, 8}, 1)}}};
  const std::map<std::string, Range> ranges{{"relu_output", {-1, 0.5F}}, {"second_output", {-50, 50}}};
  Graph graph = two_layers({1, 3, 8, 8});
  const std::map<ValueId, Range> bounds = clip_to_ranges(graph, ranges);
  EXPECT_EQ(extremes(graph, samples).at("relu_output"), (Range{0, 0.5F}));
  EXPECT_THAT(short_of_bounds(graph, bounds, samples, {}), ElementsAre("second_output"));

  Graph wide_kernel = two_layers({1, 3, 8, 8}, 5);
  EXPECT_EQ(clip_to_ranges(wide_kernel, ranges).size(), 1);
  EXPECT_EQ(wide_kernel.node(wide_kernel.find_node("relu")).op, "Relu");
}

TEST(KendryteSteps, PixelsComeBackFromTheirFeed) {
  const NncasePreprocess preprocess{
      .layout = Layout::nhwc, .size = {1, 3}, .swap_rb = true, .pad = 1, .mean = {0.2F, 0, 0}, .std = {0.5F, 1, 1}};
  const Tensor pixels = Tensor::of<std::uint8_t>({1, 1, 3, 3}, {0, 1, 51, 3, 4, 102, 6, 7, 255});
  const Tensor feed = apply_nncase_preprocess(preprocess, pixels, {3, 3}, Layout::nchw);
  const std::vector<float> values = to_floats(feed);
  EXPECT_THAT(std::vector(values.begin(), values.begin() + 9),
              testing::Pointwise(testing::FloatNear(1e-6F), {1.6F, 1.6F, 1.6F, 0.F, 0.4F, 1.6F, 1.6F, 1.6F, 1.6F}));
  EXPECT_EQ(to_integers(to_pixels(preprocess, feed, Layout::nchw)), to_integers(pixels));
}

}  // namespace
}  // namespace octile::kendryte
