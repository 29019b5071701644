// Narrows each range to the one with the least squared error. That may clip the rare values which decide the outputs,
// so the most sensitive ranges are then tried at their full width again.

#include <set>

#include "base/parallel.h"
#include "base/text.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes clip_ranges(Draft& draft, Evidence& evidence) {
  const Graph& graph = draft.graph;
  const Placement placement = place(graph, evidence.target, draft.choices);
  std::set<ValueId> free;
  for (const Group& group : placement.groups) {
    if (placement.sites[group.sites.front()].precision != Precision::int8) continue;
    for (const ValueId id : group.measured) {
      const Value& value = graph.value(id);
      const ValueStatistics* gathered = statistics_of(evidence.statistics, value);
      if (gathered != nullptr && gathered->sketch.has_histogram() && evidence.chooser.is_free(value.name()) &&
          !value.is_output())
        free.insert(id);
    }
  }
  const std::vector<ValueId> values(free.begin(), free.end());
  parallel_for(values.size(), evidence.resources.threads, [&](std::size_t index) {
    const std::string& name = graph.value(values[index]).name();
    const Range least =
        evidence.chooser.choose(graph, values[index], evidence.statistics.values.at(name).sketch, Method::mse);
    Range& range = draft.ranges.at(name);
    // The largest activations mark what the model has found, so clipping them costs more than its square.
    constexpr float kHeadroom = 1.25F;
    range = {least.low, std::max(least.high, std::min(range.high, kHeadroom * least.high))};
  });
  return values.empty() ? Outcomes() : outcome(Refinement::ranges, "clipping " + counted(values.size(), "range"));
}

Outcomes clip_ranges_after_repair(Draft& draft, Evidence& evidence) {
  const std::optional<double> from_db = evidence.clip_again_from_db;
  return from_db && evidence.score_of_current(draft).task_db >= *from_db ? clip_ranges(draft, evidence) : Outcomes();
}

Outcomes unclip_sensitive_ranges(Draft& draft, Evidence& evidence) {
  const Survey* survey = evidence.survey(draft);
  if (survey == nullptr || survey->unclipped.empty()) return {};
  for (const auto& [name, range] : survey->unclipped) draft.ranges[name] = range;
  return outcome(Refinement::ranges, "unclipping " + counted(survey->unclipped_quantizers, "range"));
}

}  // namespace octile::steps
