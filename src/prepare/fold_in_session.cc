#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "graph/convert.h"
#include "octile/error.h"
#include "prepare/evaluate.h"

namespace octile {
namespace {

/// The nodes as a model of their own.
struct Extract {
  Graph graph;
  std::vector<ValueId> results;  // its outputs, as values of the whole
};

Extract extract(const Graph& whole, std::span<const NodeId> nodes) {
  Extract part;
  part.graph.facts = {
      .ir_version = whole.facts.ir_version, .opsets = {{"", whole.opset()}}, .label = whole.facts.label};
  std::unordered_map<ValueId, ValueId> copies = {{kNone, kNone}};
  const auto copy_of = [&](ValueId id) {
    if (const auto found = copies.find(id); found != copies.end()) return found->second;
    const Value& value = whole.value(id);
    return copies[id] = value.is_constant() ? part.graph.add_constant(value.name(), value.constant)
                                            : part.graph.add_value(value.name(), value.type);
  };
  const std::unordered_set<NodeId> inside(nodes.begin(), nodes.end());
  const auto is_outside = [&](const Use& use) { return !inside.contains(use.node); };
  std::vector<ValueId> outputs;
  for (const NodeId id : nodes) {
    const Node& node = whole.node(id);
    std::vector<ValueId> reads(node.inputs().size()), writes(node.outputs().size());
    std::ranges::transform(node.inputs(), reads.begin(), copy_of);
    std::ranges::transform(node.outputs(), writes.begin(), copy_of);
    part.graph.add_node(kMainBlock, node.name(), node.op, reads, writes, node.attributes);
    for (const ValueId output : node.outputs()) {
      if (output == kNone) continue;
      if (!whole.value(output).is_output() && std::ranges::none_of(whole.value(output).uses(), is_outside)) continue;
      part.results.push_back(output);
      outputs.push_back(copy_of(output));
    }
  }
  part.graph.set_outputs(kMainBlock, std::move(outputs));
  return part;
}

}  // namespace

bool fold_in_session(Graph& graph, std::span<const NodeId> nodes, const SessionSettings& settings) {
  const Extract part = extract(graph, nodes);
  std::vector<Tensor> tensors;
  try {
    const SessionSettings plain{
        .threads = settings.threads, .optimise = false, .frugal = true, .stop = settings.stop, .limit = settings.limit};
    if (!part.results.empty()) tensors = Session(part.graph, plain).run({});
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return false;  // such as in a branch that is never taken
  }
  if (!std::ranges::all_of(tensors, &Tensor::defined)) return false;
  for (const NodeId id : nodes) graph.remove_node(id);
  for (std::size_t i = 0; i < tensors.size(); ++i) graph.set_constant(part.results[i], std::move(tensors[i]));
  return true;
}

}  // namespace octile
