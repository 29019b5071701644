// Weights that came with quantizers of their own, from quantization-aware training or from another tool.

#include <algorithm>

#include "graph/order.h"
#include "prepare/edits.h"
#include "prepare/evaluate.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

bool reads_constants_only(const Graph& graph, const Node& node) {
  return !node.frozen && node.output() != kNone && !graph.value(node.output()).is_output() &&
         std::ranges::all_of(node.inputs(), [&](ValueId id) { return id == kNone || graph.constant(id) != nullptr; });
}

bool holds_bytes(const Value& value) {
  return (value.type == DataType::int8 || value.type == DataType::uint8) && value.rank() >= 2;
}

/// Transposes the codes in place of the floats, so that runtimes see the DequantizeLinear before the layer.
bool transpose_first(Graph& graph, NodeId id) {
  Node& dequantize = graph.node(id);
  const NodeId follower = foldable_follower(graph, id);
  if (follower == kNone || !graph.node(follower).is("Transpose") || dequantize.integer("block_size", 0) != 0)
    return false;
  const Node transpose = graph.node(follower);
  const auto rank = std::ssize(graph.constant(dequantize.input(0))->shape());
  auto axes = transpose.get<std::vector<std::int64_t>>("perm");
  for (std::int64_t axis = axes.empty() ? rank : 0; axis-- > 0;) axes.push_back(axis);
  const std::int64_t axis = ((dequantize.integer("axis", 1) % rank) + rank) % rank;
  dequantize.attributes["axis"] = static_cast<std::int64_t>(std::ranges::find(axes, axis) - axes.begin());
  absorb_follower(graph, id, follower);
  graph.set_input(id, 0,
                  graph.add_op(dequantize.block(), transpose.name(), "Transpose", {dequantize.input(0)},
                               graph.value(dequantize.input(0)).type, {{"perm", axes}}));
  return true;
}

bool is_weight_of_float_layer(const Graph& graph, ValueId weight) {
  return std::ranges::all_of(graph.value(weight).uses(), [&](Use use) {
    const Node& layer = graph.node(use.node);
    const Node* before = graph.producer(layer.input(0));
    return (layer.is("Conv") || layer.is("Gemm") || layer.is("MatMul")) && use.input == 1 && !layer.frozen &&
           (before == nullptr || before->op != "DequantizeLinear");
  });
}

}  // namespace

bool fold_trained_weights(Graph& graph, const SessionSettings& settings) {
  std::vector<NodeId> quantizers = live_nodes(graph);
  std::erase_if(quantizers, [&](NodeId id) {
    const Node& node = graph.node(id);
    return !node.is("QuantizeLinear") || !reads_constants_only(graph, node) || !holds_bytes(graph.value(node.output()));
  });
  bool changed = !quantizers.empty() && fold_in_session(graph, quantizers, settings);
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    if (node.alive() && node.is("DequantizeLinear") && reads_constants_only(graph, node) &&
        holds_bytes(graph.value(node.input(0)))) {
      changed |= transpose_first(graph, id);
    }
  }
  return changed;
}

bool restore_weights(Graph& graph, const SessionSettings& settings) {
  bool changed = false;
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    const bool restores = node.is("DequantizeLinear") && reads_constants_only(graph, node) &&
                          holds_bytes(graph.value(node.input(0))) && is_weight_of_float_layer(graph, node.output());
    changed |= restores && fold_in_session(graph, std::span(&id, 1), settings);
  }
  return changed;
}

}  // namespace octile
