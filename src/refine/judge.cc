#include "refine/judge.h"

#include "base/parallel.h"
#include "base/platform.h"
#include "emit/emit.h"
#include "prepare/rewrites.h"

namespace octile {

Graph realise(Draft& draft, const Target& target, Monitor& monitor) {
  const Placement placement = place_measured(draft, target);
  const Plan plan = make_plan(draft, placement, target);
  Graph graph = draft.graph;
  if (graph.opset() < opset_for(plan, target)) convert_opset(graph, opset_for(plan, target), monitor);
  return emit(std::move(graph), plan, target);
}

Judge::Judge(const Graph& model, std::span<const Sample> samples, const RefineSettings& settings, Monitor& monitor)
    : samples_(samples), settings_(settings), monitor_(monitor), blank_(model), reference_(run(model)) {}

Score Judge::score(Draft& draft) const {
  const std::vector<Outputs> measured = run(realise(draft, settings_.target, monitor_));
  Fidelity fidelity = blank_;
  double typical_db = 0;
  for (std::size_t i = 0; i < measured.size(); ++i) {
    fidelity.add(reference_[i], measured[i]);
    Fidelity alone = blank_;
    alone.add(reference_[i], measured[i]);
    typical_db += decibels(1, alone.loss()) / static_cast<double>(measured.size());
  }
  return {fidelity.loss(), fidelity.sqnr_db(), typical_db};
}

std::vector<Outputs> Judge::run(const Graph& graph) const {
  std::vector<Outputs> outputs(samples_.size());
  {
    SessionSettings session_settings = settings_.resources.session;
    // This machine's integer kernels are faster, but may saturate on full 8-bit weights where the target's do not.
    constexpr std::int32_t kSafeLimit = 64;
    session_settings.literal = settings_.target.weights.limit > kSafeLimit;
    const Session session(graph, session_settings);
    parallel_for(samples_.size(), settings_.resources.workers,
                 [&](std::size_t i) { outputs[i] = session.run(samples_[i]); });
  }
  platform::trim_heap();
  return outputs;
}

}  // namespace octile
