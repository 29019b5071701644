// The steps that follow from the statistics alone.

#include <array>

#include "calibrate/untaken.h"
#include "plan/speed.h"
#include "plan/structure.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes calibrate_ranges(Draft& draft, Evidence& evidence) {
  const Stage stage(evidence.monitor, "Planning");
  const Graph& graph = draft.graph;
  draft.ranges = evidence.chooser.choose_all(graph, evidence.statistics, evidence.resources.threads);
  draft.channels = channel_facts(evidence.statistics);
  if (const std::string note = settle_untaken_branches(evidence.statistics, evidence.target, draft); !note.empty())
    evidence.monitor.note(note);
  if (evidence.target.fully_integer && !evidence.recipe.goal.quantize_all)
    spare_unlike_ranges(graph, draft.ranges, draft.choices);
  spare_unmeasured(draft, evidence.target);
  return kChangedQuietly;
}

Outcomes spare_slow(Draft& draft, Evidence& evidence) {
  const Stage stage(evidence.monitor, "Planning");
  spare_slow_layers(draft.graph, evidence.target, evidence.speed_of(draft), draft.choices, evidence.monitor);
  return kChangedQuietly;
}

Outcomes recalibrate(Draft& draft, Evidence& evidence) {
  if (const std::vector<TapRequest> stale = evidence.take_stale_values(draft); !stale.empty())
    evidence.run_with_taps(draft.graph, sketching_taps(draft.graph, stale, evidence.statistics), evidence.samples.fit);
  evidence.end_trial(true);
  Outcomes changed;
  for (const auto& [name, original] : draft.equalised) {
    const ValueId id = draft.graph.find_value(name);
    if (statistics_of(evidence.statistics, draft.graph.value(id)) == nullptr) continue;
    Sketch& sketch = evidence.statistics.values.at(name).sketch;
    // This pass saw only some of the samples, but the extremes of all are known.
    sketch.add(std::array{draft.ranges.at(name).low, draft.ranges.at(name).high});
    const Method method = evidence.chooser.method_of(original);
    if (method == Method::automatic || !needs_histogram(method)) continue;
    draft.ranges[name] = evidence.chooser.choose(draft.graph, id, sketch, method);
    changed.emplace();
  }
  return changed;
}

}  // namespace octile::steps
