#include "backends/openvino/runner.h"

#include <algorithm>
#include <cmath>

#include "backends/openvino/backend.h"
#include "backends/saved.h"
#include "base/files.h"
#include "graph/convert.h"
#include "support/errors.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph empty_graph() {
  Graph graph;
  graph.facts.opsets[""] = 17;
  return graph;
}

ValueId add_input(Graph& graph, const std::string& name, DataType type, const Shape& shape) {
  const ValueId id = graph.add_value(name, type);
  Dimensions& dimensions = graph.value(id).shape.emplace();
  for (const std::int64_t size : shape) dimensions.push_back({.size = size});
  std::vector<ValueId> inputs = graph.inputs();
  inputs.push_back(id);
  graph.set_inputs(kMainBlock, inputs);
  return id;
}

Tensor wave(const Shape& shape) {
  Tensor tensor = Tensor::allocate(DataType::float32, shape);
  std::ranges::generate(tensor.writable<float>(), [at = 0.0F]() mutable { return std::sin(at += 1.7F); });
  return tensor;
}

/// A Conv in Q/DQ form, then one in float.
Graph two_convolutions(const Shape& input_shape) {
  Graph graph = empty_graph();
  const auto op = [&](const std::string& name, const std::string& type, const std::vector<ValueId>& inputs) {
    return graph.add_op(kMainBlock, name, type, inputs, type == "QuantizeLinear" ? DataType::uint8 : DataType::float32);
  };
  const ValueId x = add_input(graph, "x", DataType::float32, input_shape);
  const ValueId scale = graph.add_constant("scale", Tensor::scalar(1.0F / 128));
  const ValueId zero = graph.add_constant("zero", Tensor::scalar<std::uint8_t>(128));
  std::vector<std::int8_t> codes(std::size_t{32} * 16 * 9);
  std::ranges::generate(codes, [at = 0]() mutable { return static_cast<std::int8_t>((at += 37) % 127 - 63); });
  const ValueId weight = op("w", "DequantizeLinear",
                            {graph.add_constant("codes", Tensor::of({32, 16, 3, 3}, codes)), scale,
                             graph.add_constant("weight_zero", Tensor::scalar<std::int8_t>(0))});
  const ValueId data = op("dq", "DequantizeLinear", {op("q", "QuantizeLinear", {x, scale, zero}), scale, zero});
  const ValueId first = op("first", "Conv", {data, weight});
  graph.set_outputs(kMainBlock, {op("second", "Conv", {first, graph.add_constant("w2", wave({8, 32, 3, 3}))})});
  return graph;
}

class OpenVino : public testing::Test {
 protected:
  void SetUp() override {
    if (!OpenVinoBackend().installed()) GTEST_SKIP() << "OpenVINO is not installed; set OCTILE_OPENVINO_DIR";
  }
};

TEST_F(OpenVino, TellsItsVersion) {
  EXPECT_THAT(OpenVinoRunner(two_convolutions({1, 16, 8, 8})).runtime(), testing::MatchesRegex("OpenVINO 20[0-9.]+"));
}

TEST_F(OpenVino, AgreesWithOnnxRuntimeAtAnySize) {
  const Graph graph = two_convolutions({-1, 16, -1, -1});
  const OpenVinoRunner runner(graph);
  const Session reference(graph, {.optimise = false});
  for (const Shape& shape : {Shape{1, 16, 8, 8}, Shape{3, 16, 6, 11}}) {
    const Sample sample{{"x", wave(shape)}};
    const Tensor ours = runner.run(sample).at(0), theirs = reference.run(sample).at(0);
    EXPECT_EQ(ours.shape(), theirs.shape());
    EXPECT_THAT(to_floats(ours), testing::Pointwise(testing::FloatNear(0.05F), to_floats(theirs)));
  }
  EXPECT_EQ(runner.integer_layers(), 1);
}

TEST_F(OpenVino, TellsIntegerLayersFromFloatOnes) {
  const Graph graph = two_convolutions({1, 16, 32, 32});
  EXPECT_EQ(OpenVinoRunner(graph).integer_layers(), 1);
  const OpenVinoRunner timed(graph, {}, {.timed = true});
  timed.feed({{"x", wave({1, 16, 32, 32})}});
  std::vector<LayerRun> layers = timed.layers();
  std::erase_if(layers, [](const LayerRun& layer) { return !layer.product; });
  ASSERT_EQ(layers.size(), 2);
  EXPECT_TRUE(layers[0].integer) << layers[0].exec_type;
  EXPECT_FALSE(layers[1].integer) << layers[1].exec_type;
  EXPECT_EQ(layers[1].type, "Convolution");
  EXPECT_GT(layers[1].seconds, 0);
}

TEST_F(OpenVino, TakesScalarEmptyUnusedAndPassedThroughInputs) {
  Graph graph = empty_graph();
  add_input(graph, "unused", DataType::float32, {2});
  const ValueId weight = add_input(graph, "weight", DataType::float64, {});
  const ValueId ids = add_input(graph, "ids", DataType::int64, {-1});
  graph.set_outputs(kMainBlock, {graph.add_op(kMainBlock, "twice", "Add", {weight, weight}, DataType::float64),
                                 graph.add_op(kMainBlock, "same", "Identity", {ids}, DataType::int64),
                                 graph.add_op(kMainBlock, "equal", "Equal", {ids, ids}, DataType::boolean)});
  const OpenVinoRunner runner(graph);
  Sample sample{{"unused", wave({2})}, {"weight", Tensor::scalar(0.75)}};
  sample["ids"] = Tensor::of<std::int64_t>({2}, {4, 5});
  const std::vector<Tensor> outputs = runner.run(sample);
  EXPECT_EQ(outputs.at(0).shape(), Shape{});
  EXPECT_EQ(outputs.at(0).values<double>()[0], 1.5);
  EXPECT_THAT(to_integers(outputs.at(1)), ElementsAre(4, 5));
  EXPECT_EQ(outputs.at(2).type(), DataType::boolean);
  sample["ids"] = Tensor::allocate(DataType::int64, {0});
  EXPECT_EQ(runner.run(sample).at(1).shape(), Shape{0});
}

TEST_F(OpenVino, ExplainsFailuresInItsOwnWords) {
  Graph graph = two_convolutions({1, 16, 8, 8});
  const OpenVinoRunner runner(graph);
  EXPECT_THAT(error_of([&] { runner.run({}); }), HasSubstr("input 'x'"));
  EXPECT_THAT(error_of([&] { runner.run({{"x", wave({1, 4})}}); }), HasSubstr("[1, 4] for input 'x'"));

  graph.facts.opsets["acme"] = 1;
  graph.set_outputs(kMainBlock,
                    {graph.add_op(kMainBlock, "odd", "Frobnicate", graph.outputs(), DataType::float32, {}, "acme")});
  EXPECT_THAT(error_of([&] { const OpenVinoRunner refused(graph); }),
              testing::AllOf(HasSubstr("Frobnicate"), testing::Not(HasSubstr("Exception from"))));
}

TEST_F(OpenVino, StopsWhenAsked) {
  std::stop_source stop;
  const OpenVinoRunner runner(two_convolutions({1, 16, 8, 8}), {.stop = stop.get_token()});
  stop.request_stop();
  error_of([&] { runner.run({{"x", wave({1, 16, 8, 8})}}); }, ErrorKind::interrupted);
}

class OpenVinoIr : public testing::Test {
 protected:
  void SetUp() override {
    try {
      backend_.check_output(xml_, monitor_);
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  OpenVinoBackend backend_;
  Monitor monitor_;
  TemporaryFolder folder_;
  std::filesystem::path xml_ = folder_.path() / "my model.xml";
};

TEST_F(OpenVinoIr, KeepsIntegerWeightsAndFloat32) {
  backend_.save({two_convolutions({1, 16, 8, 8})}, xml_, monitor_);
  const std::string xml(MappedFile(xml_).text());
  EXPECT_THAT(xml, HasSubstr(R"(element_type="i8" shape="32, 16, 3, 3")"));
  EXPECT_THAT(xml, HasSubstr(R"(element_type="f32" shape="8, 32, 3, 3")"));
  EXPECT_GE(std::filesystem::file_size(folder_.path() / "my model.bin"), 32 * 16 * 9 + 8 * 32 * 9 * 4);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 2);
}

TEST_F(OpenVinoIr, LoadsAgainAndGivesTheSameAnswers) {
  Graph graph = two_convolutions({1, 16, 8, 8});
  backend_.save({graph}, xml_, monitor_);
  const SavedResult saved(xml_, graph, monitor_);
  const Sample sample{{"x", wave({1, 16, 8, 8})}};
  EXPECT_EQ(saved.runtime().name, "openvino");
  EXPECT_EQ(to_floats(saved.load({})->run(sample).at(0)), to_floats(OpenVinoRunner(graph).run(sample).at(0)));

  graph.set_outputs(kMainBlock, {graph.outputs()[0], graph.inputs()[0]});
  EXPECT_THAT(error_of([&] { saved.load({}); }),
              HasSubstr("has 1 input and 1 output, but the float model has 1 and 2"));
  std::filesystem::remove(folder_.path() / "my model.bin");
  EXPECT_THAT(error_of([&] { SavedResult(xml_, graph, monitor_).bytes(); }), HasSubstr("my model.bin"));
}

TEST_F(OpenVinoIr, AFailureLeavesTheOldFileAlone) {
  write_file(xml_, "old");
  Graph graph = two_convolutions({1, 16, 8, 8});
  graph.node(graph.find_node("second")).op = "Frobnicate";
  EXPECT_THAT(error_of([&] { backend_.save({graph}, xml_, monitor_); }), HasSubstr("Frobnicate"));
  EXPECT_EQ(MappedFile(xml_).text(), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_.path()), {}), 1);
}

}  // namespace
}  // namespace octile
