#include <cmath>
#include <random>

#include "data/fixtures.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "prepare/bake_preprocessing.h"
#include "runtime/session.h"

namespace octile {
namespace {

Tensor noise(const Shape& shape) {
  std::mt19937 random(7);
  std::vector<float> values(element_count(shape));
  for (float& value : values) value = static_cast<float>(random() % 200) / 400 - 0.25F;
  return Tensor::of(shape, values);
}

/// The input, then `before`, then a Conv.
Graph conv_model(const InputSpec& input, std::int64_t pad, const std::vector<std::string>& before = {}) {
  Graph graph = model_taking({input});
  ValueId value = graph.inputs().front();
  for (const std::string& op : before) {
    Attributes attributes;
    if (op == "Transpose") attributes["perm"] = Shape{0, 3, 1, 2};
    if (op == "Cast") attributes["to"] = std::int64_t{1};
    value = graph.add_op(kMainBlock, op, op, {value}, DataType::undefined, attributes);
  }
  const std::int64_t channels = input.shape[1].size == 1 ? 1 : 3;
  value =
      graph.add_op(kMainBlock, "conv", "Conv",
                   {value, graph.add_constant("w", noise({4, channels, 3, 3})), graph.add_constant("b", noise({4}))},
                   DataType::float32, {{"pads", Shape(4, pad)}});
  graph.value(value).shape = Dimensions(4);
  graph.set_outputs(kMainBlock, {value});
  return graph;
}

class Bake : public DataTest {
 protected:
  void SetUp() override { options = {.preprocess = "imagenet", .bgr = true, .bake_preprocessing = Layout::nhwc}; }

  /// Runs both models on a smooth picture, each with its own source, and returns the baked model's operators.
  std::vector<std::string> compare(const Graph& original, double tolerance = 1e-5) {
    const auto [height, width] = options.input_size.value_or(ImageSize{30, 41});
    std::vector<std::uint8_t> pixels;
    for (int y = 0; y < height; ++y) {
      for (int x = 0; x < width * 3; ++x)
        pixels.push_back(128 + 120 * std::sin(5.0 * y / height + 2.0 * x / width + 2 * (x % 3)));
    }
    const Data file = put("a.bmp", bmp(Tensor::of({height, width, 3}, pixels)));
    Graph baked = original;
    bake_preprocessing(baked, options);
    check_model(baked);
    const Sample raw = feeds(file, baked).at(0);
    EXPECT_EQ(raw.at("x").type(), DataType::uint8);
    if (options.input_size) {
      EXPECT_THAT(raw.at("x").values<std::uint8_t>(), testing::UnorderedElementsAreArray(pixels));
    }

    const Options kept = options;
    options.bake_preprocessing.reset();
    options.input_size.reset();
    const std::vector<float> wanted = to_floats(Session(original).run(feeds(file, original).at(0)).at(0));
    options = kept;
    const float peak = std::max(std::ranges::max(wanted), -std::ranges::min(wanted));
    EXPECT_THAT(to_floats(Session(baked).run(raw).at(0)),
                testing::Pointwise(testing::FloatNear(tolerance * peak), wanted));

    std::vector<std::string> ops;
    for (const NodeId id : ordered_nodes(baked)) ops.push_back(baked.node(id).op);
    return ops;
  }

  InputSpec nchw{"x", {named("batch"), {3}, {14}, {14}}};
  InputSpec nhwc{"x", fixed({1, 14, 14, 3})};
};

TEST_F(Bake, EverythingFoldsIntoAConvWithoutPadding) {
  EXPECT_THAT(compare(conv_model(nchw, 0)), ElementsAre("Cast", "Transpose", "Conv"));
}

TEST_F(Bake, TheMeanStaysOutsideAPaddedConv) {
  options.bake_preprocessing = Layout::nchw;
  EXPECT_THAT(compare(conv_model(nchw, 1)), ElementsAre("Cast", "Sub", "Conv"));
  EXPECT_THAT(compare(conv_model(nhwc, 1, {"Transpose"})), ElementsAre("Cast", "Sub", "Conv"));
}

TEST_F(Bake, OtherReadersAndExcludedNodesAreLeftAlone) {
  EXPECT_THAT(compare(conv_model(nhwc, 0, {"Abs", "Transpose"})),
              ElementsAre("Cast", "Sub", "Gather", "Mul", "Abs", "Transpose", "Conv"));
  Graph model = conv_model(nchw, 0);
  model.node(model.find_node("conv")).frozen = true;
  EXPECT_THAT(compare(model), ElementsAre("Cast", "Transpose", "Sub", "Gather", "Mul", "Conv"));
}

TEST_F(Bake, GreyHalfAndIntegerInputsWork) {
  EXPECT_THAT(compare(conv_model({"x", nchw.shape, DataType::float16}, 0, {"Cast"}), 2e-3),
              ElementsAre("Cast", "Transpose", "Conv"));
  options.bgr = false;
  EXPECT_THAT(compare(conv_model({"x", fixed({1, 1, 14, 14})}, 0)), ElementsAre("Cast", "Transpose", "Conv"));
  const Graph integer = conv_model({"x", nhwc.shape, DataType::uint8}, 0, {"Transpose", "Cast"});
  options = {.bgr = true, .bake_preprocessing = Layout::nchw};
  EXPECT_THAT(compare(integer), ElementsAre("Cast", "Conv"));
  options = {.bake_preprocessing = Layout::nhwc};
  EXPECT_THAT(error_of([&] { compare(integer); }), HasSubstr("no effect"));
}

// Enlarging, the graph's plain bilinear filter and the host's are the same, but for the host's rounding to 8 bits.
TEST_F(Bake, TheGraphFitsFramesOfAnotherSize) {
  options.input_size = ImageSize{7, 11};
  EXPECT_THAT(compare(conv_model(nchw, 0), 0.01), ElementsAre("Cast", "Transpose", "Resize", "Slice", "Conv"));
  options.preprocess = "yolo";
  EXPECT_THAT(compare(conv_model(nchw, 1), 0.01), ElementsAre("Cast", "Transpose", "Resize", "Pad", "Conv"));
  EXPECT_THAT(compare(conv_model(nhwc, 1, {"Abs", "Transpose"}), 0.01), testing::Contains("Pad"));
  options.preprocess = "signed";
  EXPECT_THAT(compare(conv_model(nchw, 0), 0.01), ElementsAre("Cast", "Transpose", "Resize", "Conv"));
}

TEST_F(Bake, TheGraphResizesWithTheChosenFilter) {
  options.preprocess = "signed";
  options.input_size = ImageSize{5, 9};
  for (const ResizeFilter filter : {ResizeFilter::bilinear, ResizeFilter::linear, ResizeFilter::nearest}) {
    options.resize_filter = filter;
    compare(conv_model(nchw, 0), filter == ResizeFilter::nearest ? 1e-5 : 0.01);
  }
  options.input_size = ImageSize{45, 51};
  compare(conv_model(nchw, 0));
  for (const ResizeFilter filter : {ResizeFilter::bilinear, ResizeFilter::bicubic}) {
    options.resize_filter = filter;
    EXPECT_THAT(error_of([&] { compare(conv_model(nchw, 0)); }), HasSubstr("a baked model cannot"));
  }
  options = {.preprocess = "clip", .bake_preprocessing = Layout::nhwc, .input_size = ImageSize{7, 7}};
  compare(conv_model(nchw, 0), 0.2);
  EXPECT_THAT(monitor.warnings(), testing::Contains(HasSubstr("resizes linearly")));
}

TEST_F(Bake, TheInputKeepsItsNameAndBatchAxis) {
  Graph model = conv_model({"x", {named("batch"), {3}, {}, {}}}, 0);
  options.input_size = ImageSize{48, 64};
  bake_preprocessing(model, options);
  const Value& input = model.value(model.inputs().at(0));
  EXPECT_EQ(input.name(), "x");
  EXPECT_EQ(input.shape, (Dimensions{named("batch"), {48}, {64}, {3}}));
}

}  // namespace
}  // namespace octile
