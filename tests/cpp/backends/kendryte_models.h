#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <random>
#include <string>
#include <vector>

#include "graph/convert.h"
#include "graph/graph.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "octile/plan.h"
#include "runtime/session.h"

namespace octile::kendryte {

using Integers = std::vector<std::int64_t>;

inline Tensor noise(const Shape& shape, unsigned seed, float low = -1, float high = 1) {
  std::mt19937 random(seed);
  Tensor tensor = Tensor::allocate(DataType::float32, shape);
  std::ranges::generate(tensor.writable<float>(), [&] { return std::uniform_real_distribution(low, high)(random); });
  return tensor;
}

/// Builds a small float model.
class Net {
 public:
  explicit Net(std::int64_t opset = 13) { graph_.facts.opsets[""] = opset; }

  ValueId input(const std::string& name, const Shape& shape) {
    inputs_.push_back(graph_.add_value(name, DataType::float32));
    Dimensions& dimensions = graph_.value(inputs_.back()).shape.emplace();
    for (const std::int64_t size : shape) dimensions.push_back({.size = size});
    return inputs_.back();
  }
  ValueId constant(Tensor tensor) { return graph_.add_constant("constant", std::move(tensor)); }
  ValueId integers(const Integers& values) { return constant(Tensor::of({std::ssize(values)}, values)); }
  ValueId weights(const Shape& shape, float size = 0.3F) { return constant(noise(shape, ++seed_, -size, size)); }
  ValueId op(const std::string& name, const std::string& type, const std::vector<ValueId>& inputs,
             Attributes attributes = {}) {
    return graph_.add_op(kMainBlock, name, type, inputs, DataType::undefined, std::move(attributes));
  }
  ValueId conv(const std::string& name, ValueId x, std::int64_t from, std::int64_t to, std::int64_t kernel = 3) {
    return op(name, "Conv", {x, weights({to, from, kernel, kernel}), weights({to})},
              {{"pads", Integers(4, kernel / 2)}});
  }
  Graph& graph() { return graph_; }
  Graph finish(const std::vector<ValueId>& outputs) {
    graph_.set_inputs(kMainBlock, inputs_);
    graph_.set_outputs(kMainBlock, outputs);
    infer_shapes(graph_);
    return graph_;
  }

 private:
  Graph graph_;
  std::vector<ValueId> inputs_;
  unsigned seed_ = 0;
};

/// Two convolutions of three channels in, with a Relu between them.
inline Graph two_layers(const Shape& shape, std::int64_t kernel = 3) {
  Net net;
  const ValueId hidden = net.op("relu", "Relu", {net.conv("first", net.input("x", shape), 3, 8, kernel)});
  return net.finish({net.conv("second", hidden, 8, 4, 1)});
}

/// The extremes of every float activation, zero included.
inline std::map<std::string, Range> extremes(Graph graph, const std::vector<Sample>& samples) {
  std::vector<ValueId> values;
  for (const NodeId id : ordered_nodes(graph)) {
    for (const ValueId value : graph.node(id).outputs()) {
      if (graph.value(value).type == DataType::float32) values.push_back(value);
    }
  }
  graph.set_outputs(kMainBlock, values);
  std::map<std::string, Range> ranges;
  const auto widen = [&](const std::string& name, const Tensor& tensor) {
    const auto [low, high] = std::ranges::minmax(tensor.values<float>());
    ranges[name] = {std::min(ranges[name].low, low), std::max(ranges[name].high, high)};
  };
  const Session session(graph);
  for (const Sample& sample : samples) {
    for (const auto& [name, tensor] : sample) widen(name, tensor);
    const std::vector<Tensor> outputs = session.run(sample);
    for (std::size_t index = 0; index < values.size(); ++index)
      widen(graph.value(values[index]).name(), outputs[index]);
  }
  return ranges;
}

inline double decibels(const Tensor& reference, const Tensor& other) {
  if (reference.shape() != other.shape()) return -1000;
  const std::vector<float> a = to_floats(reference), b = to_floats(other);
  double signal = 0, error = 1e-30;
  for (std::size_t index = 0; index < a.size(); ++index) {
    signal += a[index] * a[index];
    error += (a[index] - b[index]) * (a[index] - b[index]);
  }
  return 10 * std::log10(signal / error);
}

/// A model of opset 20 with an open batch, computed shapes, and the forms that nncase does not read.
inline Graph newer_forms() {
  Net net(20);
  const ValueId features = net.op("gelu", "Gelu", {net.conv("conv", net.input("x", {-1, 3, 8, 8}), 3, 8)});
  const ValueId left = net.graph().add_value("left"), right = net.graph().add_value("right");
  net.graph().add_node(kMainBlock, "split", "Split", {features}, {left, right},
                       {{"axis", std::int64_t{-3}}, {"num_outputs", std::int64_t{2}}});
  const ValueId padded =
      net.op("pad", "Pad", {left, net.integers({1, 2}), net.constant(Tensor::scalar(1.5F)), net.integers({-1})});
  const ValueId resized = net.op("resize", "Resize", {padded, kNone, kNone, net.integers({16, 22})},
                                 {{"axes", Integers{2, 3}},
                                  {"coordinate_transformation_mode", std::string("asymmetric")},
                                  {"nearest_mode", std::string("floor")}});
  const ValueId smooth =
      net.op("smooth", "Gelu", {net.op("mish", "Mish", {right})}, {{"approximate", std::string("tanh")}});
  const ValueId mean = net.op("mean", "ReduceMean", {smooth, net.integers({3})}, {{"keepdims", std::int64_t{0}}});
  const ValueId batch = net.op("batch", "Shape", {mean}, {{"end", std::int64_t{1}}});
  const ValueId sizes = net.op("sizes", "Concat", {batch, net.integers({-1})}, {{"axis", std::int64_t{0}}});
  const ValueId flat = net.op("flat", "Reshape", {mean, sizes});
  return net.finish({resized, net.op("norm", "LayerNormalization", {flat, net.weights({32}, 1), net.weights({32})})});
}

}  // namespace octile::kendryte
