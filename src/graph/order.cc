#include "graph/order.h"

#include <algorithm>
#include <numeric>

#include "base/fail.h"

namespace octile {
namespace {

using Orders = std::vector<std::vector<NodeId>>;
using Link = std::pair<NodeId, NodeId>;

/// Each node's neighbours, in the order of the links. Two flat arrays spare a large graph an allocation for each node.
class Edges {
 public:
  Edges(std::size_t nodes, const std::vector<Link>& links) : starts_(nodes + 1), targets_(links.size()) {
    for (const Link& link : links) ++starts_[link.first];
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    for (auto link = links.rbegin(); link != links.rend(); ++link) targets_[--starts_[link->first]] = link->second;
  }

  std::span<const NodeId> operator[](NodeId id) const {
    return std::span(targets_).subspan(starts_[id], starts_[id + 1] - starts_[id]);
  }

 private:
  std::vector<std::uint32_t> starts_;
  std::vector<NodeId> targets_;
};

/// Calls `visit(value, reader)` for each read. A body's outputs are read by its owner.
template <typename Visit>
void for_each_read(const Graph& graph, Visit visit) {
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    const Node& node = graph.node(id);
    if (!node.alive()) continue;
    for (const ValueId input : node.inputs()) {
      if (input != kNone) visit(input, id);
    }
    if (graph.block_limit() == 1) continue;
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

void append_block(const Graph& graph, const Orders& orders, BlockId block, std::vector<NodeId>& all) {
  for (const NodeId id : orders[block]) {
    for (const BlockId body : graph.node(id).bodies()) append_block(graph, orders, body, all);
    all.push_back(id);
  }
}

/// Each node's neighbours along the flow of data, or against it.
Edges flow_edges(const Graph& graph, Direction direction) {
  std::vector<Link> links;
  const auto link = [&](ValueId value, NodeId to) {
    const NodeId from = graph.value(value).producer();
    if (from != kNone) links.push_back(direction == Direction::forward ? Link{from, to} : Link{to, from});
  };
  for_each_read(graph, [&](ValueId value, NodeId reader) {
    link(value, reader);
    const NodeId owner = graph.value(value).is_input() ? graph.block(graph.block_of(value)).owner() : kNone;
    if (owner == kNone) return;
    for (const ValueId outer : graph.node(owner).inputs()) {
      if (outer != kNone) link(outer, reader);
    }
  });
  return {graph.node_limit(), links};
}

}  // namespace

std::vector<std::vector<NodeId>> block_orders(const Graph& graph) {
  std::vector<Link> links;
  const bool flat = graph.block_limit() == 1;
  for_each_read(graph, [&](ValueId value, NodeId reader) {
    const NodeId maker = graph.value(value).producer();
    if (maker == kNone) return;
    const NodeId sibling = flat ? reader : ancestor_in(graph, reader, graph.node(maker).block());
    if (sibling != kNone) links.emplace_back(sibling, maker);
  });
  const Edges sources(graph.node_limit(), links);

  enum State : char { unseen, open, placed };
  std::vector<State> states(graph.node_limit(), unseen);
  Orders orders(graph.block_limit());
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
  if (graph.block_limit() == 1) return std::move(block_orders(graph)[kMainBlock]);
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

std::vector<bool> foldable_nodes(const Graph& graph) {
  std::vector<bool> foldable(graph.node_limit());
  const auto known = [&](ValueId id) {
    if (id == kNone || graph.value(id).is_constant()) return true;
    const NodeId producer = graph.value(id).producer();
    return producer != kNone && foldable[static_cast<std::size_t>(producer)];
  };
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    const bool random = node.op.starts_with("Random") || node.is("Bernoulli") || node.is("Multinomial");
    foldable[static_cast<std::size_t>(id)] =
        node.is("Shape") || node.is("Size") ||
        (!random && node.bodies().empty() && std::ranges::all_of(node.inputs(), known));
  }
  return foldable;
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
