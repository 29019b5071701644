// An integer hard-swish or squeeze-and-excitation rounds its tensor twice, and draws the depthwise layers beside it
// into integer too. Where channels differ widely, that costs more accuracy than repair can buy back for the time it
// saved.

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "refine/policy.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes use_float_gates(Draft& draft, Evidence& evidence) {
  const Placement placement = place(draft.graph, evidence.target, draft.choices);
  std::vector<NodeId> gates = placement.order;
  std::erase_if(gates, [&](NodeId id) { return !draft.graph.node(id).joins_integers || draft.choices[id]; });
  const bool any_integer =
      std::ranges::any_of(gates, [&](NodeId id) { return placement.nodes[id].takes_quantizers(); });
  if (!any_integer) return {};
  const Score before = evidence.score_of_current(draft);
  if (before.task_db >= kGoodDb) return {};

  Draft candidate = draft;
  for (const NodeId id : gates)
    candidate.choices[id] = Choice{Precision::floating, Cause::sensitive, "integer gates cost too much accuracy here"};
  spare_slow_layers(candidate.graph, evidence.target, evidence.speed_of(candidate), candidate.choices,
                    evidence.monitor);
  const Stage stage(evidence.monitor, "Judging");
  const Score after = evidence.score(candidate);
  const Gain gain = gain_of(before, after, Acceptance::if_better);
  const bool kept = gain.accepted && gain.db >= kHalfBitDb;
  if (kept) {
    draft = std::move(candidate);
    evidence.draft_changed(after);
  }
  return outcome(Refinement::repair,
                 text("{:+.1f} dB from computing {} in float", gain.db, counted(gates.size(), "gate")), kept);
}

}  // namespace octile::steps
