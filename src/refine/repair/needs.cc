#include "refine/repair/needs.h"

#include "base/fail.h"
#include "refine/policy.h"

namespace octile {

Repairs::Repairs(std::size_t most, std::function<Draft(std::size_t)> with, Evidence& evidence)
    : most_(most),
      with_(std::move(with)),
      evidence_(evidence),
      scores_{{0, evidence.score_of_current(with_(0))}},
      stage_(evidence.monitor, "Repairing", 0, "trial") {}

const Score& Repairs::score_at(std::size_t count) {
  if (!scores_.contains(count)) {
    scores_[count] = evidence_.score(with_(count));
    stage_.advance();
  }
  return scores_[count];
}

std::size_t Repairs::fewest(std::size_t least, const std::function<bool(std::size_t)>& satisfies) const {
  if (satisfies(least)) return least;
  std::size_t enough = most_;
  for (++least; least < enough;) {
    const std::size_t middle = (least + enough) / 2;
    if (satisfies(middle)) {
      enough = middle;
    } else {
      least = middle + 1;
    }
  }
  return enough;
}

std::size_t Repairs::fewest_for_needs(std::size_t least) {
  const Needs& needs = evidence_.recipe.needs;
  // A margin is needed only if the final check uses other samples than those that steer here.
  const double margin = evidence_.recipe.walk == Walk::in_parts ? 0.1 : kMarginDb;
  if (needs.min_sqnr)
    least = fewest(least, [&](std::size_t count) { return score_at(count).sqnr_db >= *needs.min_sqnr + margin; });
  if (!needs.max_drop) return least;
  const auto within = [&](std::size_t count) {
    if (!drops_.contains(count))
      drops_[count] = evidence_.drop_of(realise(with_(count), evidence_.target, evidence_.monitor));
    stage_.advance();
    return drops_[count] <= *needs.max_drop;
  };
  least = fewest(least, within);
  if (!within(least)) {
    fail_limit(
        "--max-drop {} cannot be met: the metric falls by {:.4g} even with the most sensitive layers repaired. Allow "
        "more",
        *needs.max_drop, drops_[least]);
  }
  return least;
}

std::string Repairs::describe_drop(std::size_t count) const {
  return drops_.contains(count) ? text("; the metric falls by {:.4g}", drops_.at(count)) : "";
}

}  // namespace octile
