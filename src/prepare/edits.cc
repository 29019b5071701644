#include "prepare/edits.h"

#include "graph/convert.h"

namespace octile {

std::vector<NodeId> live_nodes(const Graph& graph) {
  std::vector<NodeId> ids;
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (graph.node(id).alive()) ids.push_back(id);
  }
  return ids;
}

bool is_needed(const Graph& graph, ValueId id) {
  return id != kNone && (graph.value(id).is_output() || !graph.value(id).uses().empty());
}

bool is_random(const Graph& graph, const Node& node) {
  if (node.is("Dropout") && node.input(2) != kNone) {
    const Tensor* training = graph.constant(node.input(2));
    return training == nullptr || to_integers(*training) != std::vector<std::int64_t>{0};
  }
  return (node.domain.empty() && node.op.starts_with("Random")) || node.is("Bernoulli") || node.is("Multinomial");
}

NodeId foldable_follower(const Graph& graph, NodeId id) {
  const NodeId reader = graph.sole_reader(graph.node(id).output());
  if (reader == kNone) return kNone;
  const Node& follower = graph.node(reader);
  const bool foldable = !follower.frozen && follower.block() == graph.node(id).block() && follower.output() != kNone;
  return foldable ? reader : kNone;
}

void absorb_follower(Graph& graph, NodeId id, NodeId follower) {
  const ValueId output = graph.node(follower).output();
  add_origin(graph.node(id), graph.node(follower));
  graph.remove_node(follower);
  graph.set_output(id, 0, output);
}

void add_origin(Node& node, const Node& folded) {
  node.origins.push_back(folded.name());
  node.origins.insert(node.origins.end(), folded.origins.begin(), folded.origins.end());
}

std::optional<std::vector<float>> channel_values(const Tensor* constant, std::size_t rank, std::size_t channels) {
  if (constant == nullptr || constant->type() != DataType::float32) return std::nullopt;
  const Shape& shape = constant->shape();
  if (shape.size() > rank) return std::nullopt;
  if (constant->size() == 1) return std::vector<float>(channels, to_floats(*constant)[0]);
  if (constant->size() != channels || shape.size() + 1 < rank) return std::nullopt;
  if (static_cast<std::size_t>(shape[shape.size() + 1 - rank]) != channels) return std::nullopt;
  return to_floats(*constant);
}

void replace_constant(Graph& graph, NodeId id, std::size_t input, Tensor tensor) {
  const ValueId old = graph.node(id).input(input);
  const std::string name = old == kNone ? graph.node(id).name() + "_bias" : graph.value(old).name() + "_folded";
  graph.set_input(id, input, graph.add_constant(name, std::move(tensor)));
  if (old != kNone && !is_needed(graph, old)) graph.value(old).constant = {};
}

}  // namespace octile
