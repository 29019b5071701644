// A TopK or an ArgMax that picks from a codebook turns a small error into another entry. Such errors do not add up as
// others do, so the ranking of lifts misses them, and the layers before the choice are tried in float all at once.

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "graph/order.h"
#include "refine/policy.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes protect_discrete_choices(Draft& draft, Evidence& evidence) {
  const Graph& graph = draft.graph;
  std::vector<NodeId> choosers, layers;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (node.is("TopK") || node.is("ArgMax") || node.is("ArgMin")) choosers.push_back(id);
    if (counts_as_layer(graph, node)) layers.push_back(id);
  }
  if (choosers.empty()) return {};
  const std::vector<bool> before_layer = reachable(graph, layers, Direction::backward);
  std::erase_if(choosers, [&](NodeId id) { return !before_layer[id]; });
  const std::vector<bool> feeds = reachable(graph, choosers, Direction::backward);
  std::erase_if(layers, [&](NodeId id) { return !draft.choices[id]->negotiable(); });
  const std::size_t quantized = layers.size();
  std::erase_if(layers, [&](NodeId id) { return !feeds[id]; });
  if (layers.empty()) return {};

  const std::string& chooser = graph.node(choosers.back()).name();
  if (layers.size() < quantized && evidence.recipe.allows(Refinement::repair) && evidence.can_run_trials(draft)) {
    const Score before = evidence.score_of_current(draft);
    if (before.task_db >= kGoodDb) return {};
    const Stage stage(evidence.monitor, "Judging");
    Draft spared = draft;
    for (const NodeId id : layers)
      spared.choices[id] = Choice{Precision::floating, Cause::sensitive,
                                  text("it feeds the discrete choice of '{}', which a small error changes", chooser)};
    if (const double gain = evidence.score(spared).task_db - before.task_db; gain >= kHalfBitDb) {
      const std::string detail =
          text("{:+.1f} dB from {} left float before '{}'", gain, counted(layers.size(), "layer"), chooser);
      draft = std::move(spared);
      return outcome(Refinement::repair, detail);
    }
  }
  evidence.monitor.note(
      text("later layers read the discrete choice of '{}', which a small error in the {} before it can change. If the "
           "result is poor, try --exclude-between '{}:{}'",
           chooser, counted(layers.size(), "quantized layer"), graph.node(layers.front()).name(), chooser));
  return {};
}

}  // namespace octile::steps
