#include "plan/sizes.h"

#include <algorithm>
#include <array>
#include <limits>

#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::infinity();
// No guess exceeds the largest activation that is known by more than this, so wrong ones cannot multiply without end.
constexpr double kMostGrowth = 1024;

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

/// The pixels or tokens of the nearest layer before the node, or infinity. A slice of unknown width hides how many
/// channels are left, so a layer's size taken from its input's alone would double with every gated block.
double positions_before(const Node& node, const Sizes& positions) {
  constexpr std::array kRearranging = {"Reshape", "DepthToSpace", "Resize", "Tile", "Expand", "MatMul", "Einsum"};
  if (std::ranges::count(kRearranging, node.op) > 0) return kUnknown;
  double most = 0;
  for (const ValueId input : node.inputs()) {
    if (input != kNone && positions[input] != kUnknown) most = std::max(most, positions[input]);
  }
  return most > 0 ? most : kUnknown;
}

double guess(const Graph& graph, NodeId id, const Sizes& sizes, const Sizes& positions) {
  const Node& node = graph.node(id);
  if (reads_only_shape(node)) return 1;
  const double stride = std::max(1.0, product(node.get<std::vector<std::int64_t>>("strides")));
  if (const std::optional<Layer> layer = layer_of(graph, id)) {
    const double read = std::min(sizes[node.input(0)] / static_cast<double>(layer->inputs), positions[node.input(0)]);
    const double size = read * static_cast<double>(layer->outputs);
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
  double largest = 1;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const bool fixed = graph.value(id).fixed_shape().has_value();
    const std::optional<double> seen = measured && !fixed ? measured(id) : std::nullopt;
    sizes[id] = seen.value_or(known_elements(graph.value(id)));
    settled[id] = fixed || seen;
    if (!graph.value(id).is_constant()) largest = std::max(largest, sizes[id]);
  }
  Sizes positions(graph.value_limit(), kUnknown);
  for (const NodeId id : ordered_nodes(graph)) {
    const std::optional<Layer> layer = layer_of(graph, id);
    for (const ValueId output : graph.node(id).outputs()) {
      if (output == kNone || (settled[output] && !layer)) continue;
      if (!settled[output])
        sizes[output] = std::clamp(guess(graph, id, sizes, positions), sizes[output], kMostGrowth * largest);
      positions[output] =
          layer ? sizes[output] / static_cast<double>(layer->outputs) : positions_before(graph.node(id), positions);
    }
  }
  return sizes;
}

Sizes least_sizes(const Graph& graph) {
  return estimate_sizes(graph, [&](ValueId id) { return known_elements(graph.value(id)); });
}

std::uint64_t weight_bytes(const Graph& graph) {
  std::uint64_t bytes = 0;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id)
    bytes += graph.value(id).constant.bytes().size();
  return bytes;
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
