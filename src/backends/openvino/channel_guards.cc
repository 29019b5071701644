// OpenVINO folds a per-channel scale or shift into the quantizer after it. Where it cannot infer the number of
// channels, as after a Reshape to computed sizes, it silently uses the first channel's for all. A Max with minus
// infinity keeps them apart, and runs in the same kernel.

#include <algorithm>
#include <limits>
#include <set>

#include "backends/openvino/backend.h"
#include "graph/order.h"

namespace octile {
namespace {

/// Whether the runtime surely infers axis 1 of the node's outputs. It ignores the shapes that the file declares.
bool infers_channels(const Graph& graph, const Node& node, const std::vector<bool>& inferred) {
  static const std::set<std::string_view> kMovesAxes = {"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze",
                                                        "Expand",  "Gather",    "MatMul",  "Einsum"};
  if (node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm")) return true;
  if (kMovesAxes.contains(node.op) || node.op.starts_with("Reduce") || !node.bodies().empty()) return false;
  const auto is_inferred = [&](ValueId id) { return id != kNone && inferred[id]; };
  const auto is_plain = [&](ValueId id) { return id == kNone || inferred[id] || graph.value(id).is_constant(); };
  return std::ranges::any_of(node.inputs(), is_inferred) && std::ranges::all_of(node.inputs(), is_plain);
}

/// Whether scales and shifts that differ by channel make the value, from one whose channels are not inferred.
bool would_fold_wrongly(const Graph& graph, ValueId value, const std::vector<bool>& inferred) {
  const std::optional<std::size_t> rank = graph.value(value).rank();
  bool by_channel = false;
  while (const Node* node = graph.producer(value)) {
    if (!node->is("Mul") && !node->is("Div") && !node->is("Add") && !node->is("Sub")) break;
    const int data = graph.constant(node->input(0)) != nullptr ? 1 : 0;
    const Tensor* constant = graph.constant(node->input(1 - data));
    if (constant == nullptr) break;
    const Shape& shape = constant->shape();
    by_channel |=
        rank ? *rank >= 2 && shape.size() + 1 >= *rank && shape[shape.size() + 1 - *rank] > 1 : constant->size() > 1;
    value = node->input(data);
  }
  return by_channel && !inferred[value];
}

void guard_input(Graph& graph, NodeId quantizer) {
  const ValueId value = graph.node(quantizer).input(0);
  const std::string name = graph.value(value).name() + "_guarded";
  const std::vector lowest = {-std::numeric_limits<float>::infinity()};
  const ValueId floor = graph.add_constant(name + "_floor", Tensor::of(Shape{}, lowest));
  const ValueId guarded = graph.add_value_like(value, name);
  graph.add_node(graph.node(quantizer).block(), name, "Max", {value, floor}, {guarded});
  graph.set_input(quantizer, 0, guarded);
}

}  // namespace

void guard_channel_constants(Graph& graph) {
  if (std::ranges::all_of(graph.inputs(), [&](ValueId id) { return graph.value(id).fixed_shape().has_value(); }))
    return;
  std::vector<bool> inferred(graph.value_limit());  // by value
  for (const ValueId id : graph.inputs()) {
    const Dimensions shape = graph.value(id).shape.value_or(Dimensions{});
    inferred[id] = shape.size() >= 2 && shape[1].known();
  }
  const std::vector<NodeId> order = ordered_nodes(graph);
  for (const NodeId id : order) {
    const bool infers = infers_channels(graph, graph.node(id), inferred);
    for (const ValueId output : graph.node(id).outputs()) {
      if (output != kNone) inferred[output] = infers;
    }
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (node.is("QuantizeLinear") && would_fold_wrongly(graph, node.input(0), inferred)) guard_input(graph, id);
  }
}

}  // namespace octile
