#include "calibrate/untaken.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/layers.h"
#include "graph/order.h"

namespace octile {
namespace {

/// By block.
std::vector<bool> find_untaken(const Graph& graph, const StatisticsData& statistics) {
  std::vector<bool> untaken(graph.block_limit());
  for (const bool taken : {false, true}) {
    for (const auto& [name, gathered] : statistics.values) {
      const ValueId id = graph.find_value(name);
      if (id != kNone && (gathered.calls > 0) == taken) untaken[graph.block_of(id)] = !taken;
    }
  }
  return untaken;
}

/// Copies the ranges of the sibling's input, of its output and of the activation after that.
void copy_ranges(const Node& sibling, const Node& layer, Draft& draft) {
  constexpr int kLongestActivation = 4;
  const Graph& graph = draft.graph;
  const auto copy = [&](ValueId from, ValueId to) {
    const auto found = draft.ranges.find(graph.value(from).name());
    if (found != draft.ranges.end()) draft.ranges.try_emplace(graph.value(to).name(), found->second);
  };
  copy(sibling.input(0), layer.input(0));
  ValueId from = sibling.output(), to = layer.output();
  for (int step = 0; step <= kLongestActivation; ++step) {
    copy(from, to);
    const NodeId known = graph.sole_reader(from), unknown = graph.sole_reader(to);
    if (known == kNone || unknown == kNone || graph.node(known).op != graph.node(unknown).op) return;
    from = graph.node(known).output();
    to = graph.node(unknown).output();
  }
}

}  // namespace

std::string settle_untaken_branches(const StatisticsData& statistics, const Target& target, Draft& draft) {
  const Graph& graph = draft.graph;
  const std::vector<bool> untaken = find_untaken(graph, statistics);
  std::size_t dynamic = 0, copied = 0, floating = 0;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    std::optional<Choice>& choice = draft.choices[id];
    if (!choice || !choice->takes_quantizers() || choice->precision == Precision::dynamic || !untaken[node.block()])
      continue;
    const std::optional<Layer> layer = layer_of(graph, id);
    const std::vector<Use> readers = layer ? graph.value(node.input(1)).uses() : std::vector<Use>();
    const auto sibling = std::ranges::find_if(readers, [&](Use use) {
      return graph.node(use.node).op == node.op && use.input == 1 && !untaken[graph.node(use.node).block()];
    });
    if (layer && layer->input_axis != 0 && target.rule_for(node)->dynamic) {
      choice->precision = Precision::dynamic;
      choice->reason = "no sample took its branch, so its input's range is found at run time";
      ++dynamic;
    } else if (sibling != readers.end()) {
      copy_ranges(graph.node(sibling->node), node, draft);
      choice->reason = "no sample took its branch, so it has the ranges of the same layer in another";
      ++copied;
    } else {
      choice = Choice{Precision::floating, Cause::unmeasured, "no sample took its branch"};
      floating += layer ? 1 : 0;
    }
  }
  std::vector<std::string> parts;
  if (dynamic > 0) parts.push_back(text("{} with ranges found at run time", dynamic));
  if (copied > 0) parts.push_back(text("{} with the ranges of another branch", copied));
  if (floating > 0) parts.push_back(text("{} in float", floating));
  if (parts.empty()) return "";
  return text("no sample took the branch of {}, so nothing checked them: {}",
              counted(dynamic + copied + floating, "layer"), joined(parts));
}

}  // namespace octile
