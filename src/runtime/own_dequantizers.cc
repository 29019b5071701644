#include "runtime/own_dequantizers.h"

#include <span>
#include <vector>

namespace octile {

std::optional<Graph> with_own_dequantizers(const Graph& graph) {
  constexpr std::size_t kFewestShared = 200;
  std::vector<NodeId> shared;
  for (NodeId id = 0; static_cast<std::size_t>(id) < graph.node_limit(); ++id) {
    const Node& node = graph.node(id);
    // Each copy of a weight's could be folded into floats of its own.
    if (!node.alive() || !node.is("DequantizeLinear") || graph.constant(node.input(0)) != nullptr) continue;
    if (graph.value(node.output()).uses().size() > 1) shared.push_back(id);
  }
  if (shared.size() < kFewestShared) return std::nullopt;
  std::optional<Graph> separate = graph;
  for (const NodeId id : shared) {
    const Node& node = graph.node(id);
    const Value& value = graph.value(node.output());
    for (const Use use : std::span(value.uses()).subspan(1)) {
      if (graph.node(use.node).block() != node.block()) continue;
      const ValueId own = separate->add_value_like(node.output(), value.name() + "_copy");
      separate->add_node(node.block(), node.name() + "_copy", node.op, node.inputs(), {own}, node.attributes);
      separate->set_input(use.node, use.input, own);
    }
  }
  return separate;
}

}  // namespace octile
