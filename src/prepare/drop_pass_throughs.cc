#include <algorithm>

#include "graph/order.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

bool passes_through(const Graph& graph, const Node& node) {
  if (node.frozen || node.input(0) == kNone || node.output() == kNone) return false;
  if (node.is("Dropout")) return !is_random(graph, node) && !is_needed(graph, node.output(1));
  if (node.is("Cast")) return node.integer("to", -1) == static_cast<std::int64_t>(graph.value(node.input(0)).type);
  return node.is("Identity");
}

/// An output must keep its name, so the node before has to produce it.
void drop_before_output(Graph& graph, NodeId id) {
  const ValueId input = graph.node(id).input(0);
  const ValueId output = graph.node(id).output();
  const Node* maker = graph.producer(input);
  if (maker == nullptr || maker->frozen || maker->block() != graph.node(id).block()) return;
  if (graph.value(input).is_output()) return;
  const auto index = static_cast<std::size_t>(std::ranges::find(maker->outputs(), input) - maker->outputs().begin());
  graph.remove_node(id);
  graph.set_output(graph.value(input).producer(), index, output);
  graph.replace_uses(input, output);
}

}  // namespace

void drop_pass_throughs(Graph& graph) {
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (!passes_through(graph, node)) continue;
    if (graph.value(node.output()).is_output()) {
      drop_before_output(graph, id);
    } else {
      graph.replace_uses(node.output(), node.input(0));
      graph.remove_node(id);
    }
  }
}

}  // namespace octile
