#include "verify/saturation.h"

#include <algorithm>
#include <cmath>

#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::int64_t kWidth = 64;

ValueId dequantized(Graph& graph, ValueId codes, float scale, const Tensor& zero) {
  const std::vector inputs = {codes, graph.add_constant("scale", Tensor::scalar(scale)),
                              graph.add_constant("zero", zero)};
  return graph.add_op(kMainBlock, "dequantize", "DequantizeLinear", inputs, DataType::float32);
}

ValueId rounded(Graph& graph, ValueId value, float scale) {
  const Tensor zero = Tensor::scalar<std::uint8_t>(0);
  const std::vector inputs = {value, graph.add_constant("scale", Tensor::scalar(scale)),
                              graph.add_constant("zero", zero)};
  return dequantized(graph, graph.add_op(kMainBlock, "quantize", "QuantizeLinear", inputs, DataType::uint8), scale,
                     zero);
}

/// Every input and weight is 1, at the largest code, so every output should be the number of inputs.
bool overflows(const Backend& backend, const char* op, const Shape& input_shape, const Shape& weight_shape) {
  Graph graph;
  graph.facts.opsets[""] = 13;
  const ValueId input = graph.add_value("ones", DataType::float32);
  Dimensions shape;
  for (const std::int64_t size : input_shape) shape.push_back({.size = size});
  graph.value(input).shape = shape;
  const Tensor codes = Tensor::of(weight_shape, std::vector<std::int8_t>(element_count(weight_shape), 127));
  const ValueId weight =
      dequantized(graph, graph.add_constant("codes", codes), 1.0F / 127, Tensor::scalar<std::int8_t>(0));
  const ValueId sum =
      graph.add_op(kMainBlock, "layer", op, {rounded(graph, input, 1.0F / 255), weight}, DataType::float32);
  const ValueId output = rounded(graph, sum, 0.5F);
  graph.value(output).shape = shape;
  graph.set_inputs(kMainBlock, {input});
  graph.set_outputs(kMainBlock, {output});
  const Sample ones = {{"ones", Tensor::of(input_shape, std::vector<float>(element_count(input_shape), 1))}};
  return std::ranges::any_of(to_floats(backend.load(graph, {})->run(ones).front()),
                             [](float each) { return std::abs(each - kWidth) > 1; });
}

}  // namespace

bool saturates(const Backend& backend) {
  return overflows(backend, "Conv", {1, kWidth, 16, 16}, {kWidth, kWidth, 1, 1}) ||
         overflows(backend, "MatMul", {kWidth, kWidth}, {kWidth, kWidth});
}

}  // namespace octile
