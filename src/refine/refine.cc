#include "refine/refine.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "graph/parts.h"
#include "plan/widths.h"
#include "refine/policy.h"

namespace octile {
namespace {

double lifted_in(const Draft& draft, const Evidence& evidence) {
  return lifted_share(place(draft.graph, evidence.target, draft.choices), evidence.product_shares(draft));
}

/// Runs the step on a copy, which replaces the draft if it does better on samples that did not shape it.
Outcomes try_step(const Recipe::Step& step, Draft& draft, Evidence& evidence) {
  const Score before = evidence.score_of_current(draft);
  Draft candidate = draft;
  Outcomes outcomes = step.apply(candidate, evidence);
  if (!outcomes) return outcomes;
  const Stage stage(evidence.monitor, "Judging");
  spare_unmeasured(candidate, evidence.target);
  const Score after = evidence.score(candidate);
  const Gain gain = gain_of(before, after, step.acceptance);
  if (step.acceptance == Acceptance::if_never_worse) {
    evidence.clipping_db = gain.db;
    if (!gain.accepted) evidence.clip_again_from_db = before.task_db + kLargeGainDb;
  }
  evidence.end_trial(gain.accepted);
  for (RefinementOutcome& each : *outcomes) each.kept = gain.accepted;
  outcomes->back().detail = text("{:+.1f} dB from {}", gain.db, outcomes->back().detail);
  if (gain.accepted) {
    draft = std::move(candidate);
    evidence.draft_changed(after);
  }
  return outcomes;
}

}  // namespace

void refine(Draft& draft, Evidence& evidence, Report& report) {
  // Taking the float model's answers for the check left its mapped weights in memory.
  release_weights(evidence.reference);
  const std::optional<double> most_lifted = evidence.recipe.needs.max_lifted;
  bool last_was_kept = false;
  for (const Recipe::Step& step : evidence.recipe.steps) {
    if (std::exchange(last_was_kept, false) && step.is_fallback) continue;
    const bool has_trials = step.acceptance != Acceptance::always && evidence.can_run_trials(draft);
    const bool trusted = step.acceptance == Acceptance::always ||
                         (step.acceptance == Acceptance::unless_worse && !has_trials && evidence.can_refine(draft));
    if (!trusted && !has_trials) continue;
    const bool judged = !trusted && step.acceptance >= Acceptance::if_better;
    std::optional<Draft> before = step.lifts && most_lifted ? std::optional(draft) : std::nullopt;
    const Outcomes outcomes = judged ? try_step(step, draft, evidence) : step.apply(draft, evidence);
    if (!outcomes) continue;
    if (trusted) evidence.draft_changed();
    if (const double lifted = most_lifted ? lifted_in(draft, evidence) : 0;
        lifted > most_lifted.value_or(1) + kShareSlack) {
      if (!before) {
        fail_limit(
            "--max-lifted {:.4g}% cannot be met: {:.1f}% of the multiply-adds are in layers that cannot have 8 bits, "
            "or that a rule keeps from it. Raise it, or see their reasons with --dry-run",
            100 * *most_lifted, std::ceil(1000 * lifted) / 10);
      }
      draft = std::move(*before);
      evidence.draft_changed();
      continue;
    }
    last_was_kept = std::ranges::any_of(*outcomes, &RefinementOutcome::kept);
    report.refinements.insert(report.refinements.end(), outcomes->begin(), outcomes->end());
  }
  if (const Survey* survey = evidence.survey_if_made())
    report.worst_layers =
        worst_layers(draft.graph, place(draft.graph, evidence.target, draft.choices), survey->of(draft));
}

}  // namespace octile
