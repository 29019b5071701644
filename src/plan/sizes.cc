#include "plan/sizes.h"

#include <algorithm>

#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

double known_elements(const Value& value) {
  double count = 1;
  for (const Dimension& dimension : value.shape.value_or(Dimensions{})) {
    count *= dimension.known() ? static_cast<double>(dimension.size) : 1;
  }
  return count;
}

template <typename T>
double product(const std::vector<T>& numbers) {
  double result = 1;
  for (const T number : numbers) result *= static_cast<double>(std::max<T>(number, 0));
  return result;
}

double guess(const Graph& graph, NodeId id, const Sizes& sizes) {
  const Node& node = graph.node(id);
  if (reads_only_shape(node)) return 1;
  const double stride = std::max(1.0, product(node.get<std::vector<std::int64_t>>("strides")));
  if (const std::optional<Layer> layer = layer_of(graph, id)) {
    const double size = sizes[node.input(0)] * static_cast<double>(layer->outputs) / static_cast<double>(layer->inputs);
    return layer->kind == Layer::Kind::conv_transpose ? size * stride : size / stride;
  }
  if (is_embedding(graph, node))
    return sizes[node.input(1)] * static_cast<double>(graph.constant(node.input(0))->shape()[1]);
  if (node.op.starts_with("Global") || node.op.starts_with("Reduce")) return 1;
  double size = 0;
  for (const int index : data_inputs(node)) {
    const double input = node.input(index) == kNone ? 0 : sizes[node.input(index)];
    size = node.is("Concat") ? size + input : std::max(size, input);
  }
  const Tensor* scales = node.is("Resize") ? graph.constant(node.input(2)) : nullptr;
  return scales != nullptr ? size * product(to_floats(*scales)) : size / stride;
}

}  // namespace

Sizes estimate_sizes(const Graph& graph, const std::function<std::optional<double>(ValueId)>& measured) {
  Sizes sizes(graph.value_limit());
  std::vector<bool> settled(graph.value_limit());
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const bool fixed = graph.value(id).fixed_shape().has_value();
    const std::optional<double> seen = measured && !fixed ? measured(id) : std::nullopt;
    sizes[id] = seen.value_or(known_elements(graph.value(id)));
    settled[id] = fixed || seen;
  }
  for (const NodeId id : ordered_nodes(graph)) {
    for (const ValueId output : graph.node(id).outputs()) {
      if (output != kNone && !settled[output]) sizes[output] = std::max(sizes[output], guess(graph, id, sizes));
    }
  }
  return sizes;
}

double count_products(const Graph& graph, const Sizes& sizes) {
  double products = 0;
  for (const NodeId id : ordered_nodes(graph)) {
    const ValueId output = graph.node(id).output();
    const std::optional<Layer> layer = layer_of(graph, id);
    // Any other operator costs about as much as a few dozen multiply-adds for each number that it writes.
    constexpr double kOtherOperator = 24;
    if (output != kNone) products += sizes[output] * (kOtherOperator + static_cast<double>(layer ? layer->width() : 0));
  }
  return products;
}

}  // namespace octile
