#include "graph/order.h"

#include <algorithm>

#include "base/fail.h"

namespace octile {
namespace {

using Edges = std::vector<std::vector<NodeId>>;

/// Calls `visit(value, reader)` for each read. A body's outputs are read by its owner.
template <typename Visit>
void for_each_read(const Graph& graph, Visit visit) {
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    const Node& node = graph.node(id);
    if (!node.alive()) continue;
    for (const ValueId input : node.inputs()) {
      if (input != kNone) visit(input, id);
    }
    for (const BlockId body : node.bodies()) {
      for (const ValueId output : graph.block(body).outputs()) visit(output, id);
    }
  }
}

/// The node in `block` that is `id` or holds it in a body, or kNone.
NodeId ancestor_in(const Graph& graph, NodeId id, BlockId block) {
  while (id != kNone && graph.node(id).block() != block) id = graph.block(graph.node(id).block()).owner();
  return id;
}

void append_block(const Graph& graph, const Edges& orders, BlockId block, std::vector<NodeId>& all) {
  for (const NodeId id : orders[block]) {
    for (const BlockId body : graph.node(id).bodies()) append_block(graph, orders, body, all);
    all.push_back(id);
  }
}

/// Each node's neighbours along the flow of data, or against it.
Edges flow_edges(const Graph& graph, Direction direction) {
  Edges edges(graph.node_limit());
  const auto link = [&](ValueId value, NodeId to) {
    const NodeId from = graph.value(value).producer();
    if (from == kNone) return;
    if (direction == Direction::forward) {
      edges[from].push_back(to);
    } else {
      edges[to].push_back(from);
    }
  };
  for_each_read(graph, [&](ValueId value, NodeId reader) {
    link(value, reader);
    const NodeId owner = graph.value(value).is_input() ? graph.block(graph.block_of(value)).owner() : kNone;
    if (owner == kNone) return;
    for (const ValueId outer : graph.node(owner).inputs()) {
      if (outer != kNone) link(outer, reader);
    }
  });
  return edges;
}

}  // namespace

std::vector<std::vector<NodeId>> block_orders(const Graph& graph) {
  Edges sources(graph.node_limit());
  for_each_read(graph, [&](ValueId value, NodeId reader) {
    const NodeId maker = graph.value(value).producer();
    if (maker == kNone) return;
    const NodeId sibling = ancestor_in(graph, reader, graph.node(maker).block());
    if (sibling != kNone) sources[sibling].push_back(maker);
  });

  enum State : char { unseen, open, placed };
  std::vector<State> states(graph.node_limit(), unseen);
  Edges orders(graph.block_limit());
  std::vector<std::pair<NodeId, std::size_t>> stack;
  for (NodeId root = 0; root < static_cast<NodeId>(graph.node_limit()); ++root) {
    if (!graph.node(root).alive() || states[root] != unseen) continue;
    states[root] = open;
    stack.emplace_back(root, 0);
    while (!stack.empty()) {
      const auto [id, next] = stack.back();
      if (next == sources[id].size()) {
        states[id] = placed;
        orders[graph.node(id).block()].push_back(id);
        stack.pop_back();
        continue;
      }
      ++stack.back().second;
      const NodeId source = sources[id][next];
      if (states[source] == open) {
        fail_input("node '{}' depends on its own output. Export the model again", graph.node(source).name());
      }
      if (states[source] == placed) continue;
      states[source] = open;
      stack.emplace_back(source, 0);
    }
  }
  return orders;
}

std::vector<NodeId> ordered_nodes(const Graph& graph) {
  std::vector<NodeId> all;
  append_block(graph, block_orders(graph), kMainBlock, all);
  return all;
}

std::vector<bool> reachable(const Graph& graph, std::span<const NodeId> starts, Direction direction) {
  const Edges edges = flow_edges(graph, direction);
  std::vector<bool> reached(graph.node_limit());
  std::vector<NodeId> pending(starts.begin(), starts.end());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (reached[id]) continue;
    reached[id] = true;
    pending.insert(pending.end(), edges[id].begin(), edges[id].end());
  }
  return reached;
}

void remove_unused(Graph& graph) {
  const auto needed = [&](ValueId id) {
    return id != kNone && (graph.value(id).is_output() || !graph.value(id).uses().empty());
  };
  const std::vector<NodeId> order = ordered_nodes(graph);
  for (auto id = order.rbegin(); id != order.rend(); ++id) {
    if (std::ranges::none_of(graph.node(*id).outputs(), needed)) graph.remove_node(*id);
  }
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    if (!needed(id)) graph.value(id).constant = {};
  }
}

}  // namespace octile
