// Lifts the fewest layers that it must: up to the knee of accuracy against speed or within a budget, and as far as the
// user's needs ask.

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/fail.h"
#include "base/text.h"
#include "plan/widths.h"
#include "refine/policy.h"
#include "refine/repair/needs.h"
#include "refine/steps.h"

namespace octile {
namespace {

Gain gain_at(Repairs& repairs, std::size_t count, std::size_t over) {
  const Score &after = repairs.score_at(count), &before = repairs.score_at(over);
  const Gain typical = gain_of(before, after, Acceptance::if_better);
  // Lifting only removes error, so a large gain on the worst samples alone is no chance either.
  const double pooled = after.task_db - before.task_db;
  return pooled >= std::max(typical.db, kHalfBitDb) ? Gain{true, pooled} : typical;
}

std::size_t usual_count(Repairs& repairs, std::span<const Lift> lifts, double float_time) {
  const auto db_at = [&](std::size_t count) { return repairs.score_at(count).task_db; };
  const std::size_t most = lifts.size() - 1;
  const auto reaching = [&](std::size_t least, double wanted_db) {
    const double wanted = std::min(wanted_db, db_at(most) - kMarginDb);
    return repairs.fewest(least, [&](std::size_t count) { return db_at(count) >= wanted; });
  };
  std::size_t count = lifts_to_knee(lifts, db_at(0), float_time);
  if (gains_no_speed(lifts.front().time, float_time) && db_at(count) < kHighDb) {
    count = reaching(count, kGoodDb);
    count = std::max(count, std::min(reaching(count, kHighDb), lifts_within_half_size(lifts)));
  }
  if (!lifts_are_confirmed(decibels(lifts.front().loss, lifts[count].loss), gain_at(repairs, count, 0))) count = 0;
  const std::size_t further = lifts_for_large_gain(lifts, count, db_at(count), float_time);
  if (gain_at(repairs, further, count).db >= kHalfBitDb) count = further;
  // Errors that ruin an output do not add up as the ranking assumes, so only trials can find where they end.
  if (db_at(count) >= kRuinedDb) return count;
  // Only the way out of ruin may take all of the speed.
  const std::size_t affordable = std::max(count, lifts_within_half_gain(lifts, float_time));
  if (db_at(affordable) < kRuinedDb + kMarginDb)
    return db_at(most) >= kRuinedDb ? reaching(affordable, kFairDb) : count;
  const double wanted = std::min(kFairDb, db_at(affordable) - kMarginDb);
  return repairs.fewest(count, [&](std::size_t each) { return each >= affordable || db_at(each) >= wanted; });
}

/// What repair spends, and what it may spend on a poor result or for the user's needs.
struct Budgets {
  LiftBudget usual, limit;
  bool was_asked = false;
};

/// Nothing where speed decides instead.
std::optional<Budgets> budgets_for(const Draft& draft, const LiftFacts& facts, const Recipe& recipe) {
  // An eighth of the weights may have 8 bits.
  constexpr double kUsualBits = 4.5;
  const std::optional<double> asked = recipe.needs.max_lifted;
  const bool narrow = recipe.goal.weights == Weights::int4;
  if (!asked && facts.target.usual_lifted == 0 && !narrow) return std::nullopt;
  const double already = lifted_share(place(draft.graph, facts.target, draft.choices), facts.product_shares);
  Budgets budgets{
      {asked.value_or(std::max(already, facts.target.usual_lifted))}, {asked.value_or(1)}, asked.has_value()};
  if (!narrow) return budgets;
  double weights = 0;
  for (const auto& entry : draft.weight_indices) {
    if (const std::optional<Layer> layer = layer_of(draft.graph, entry.first))
      weights += static_cast<double>(layer->outputs * layer->width());
  }
  budgets.usual.wide_weights = weights * (recipe.goal.max_bits.value_or(kUsualBits) - 4) / 4;
  if (recipe.goal.max_bits) budgets.limit.wide_weights = budgets.usual.wide_weights;
  return budgets;
}

/// The lifts that the usual budget is best spent on, and then those that may follow.
std::pair<std::vector<Lift>, std::size_t> lifts_for(const Draft& draft, const LiftFacts& facts, const Budgets& budgets,
                                                    double task_db, const Monitor& monitor) {
  const std::vector<Lift> usual = rank_lifts_for_budget(draft, facts, budgets.usual, {}, budgets.usual, monitor);
  const std::size_t count = lifts_within_budget(usual, task_db, budgets.usual, budgets.was_asked);
  return {
      rank_lifts_for_budget(draft, facts, budgets.usual, std::span(usual).subspan(1, count), budgets.limit, monitor),
      count};
}

/// A result that is still poor with `count` lifts gets more.
std::size_t count_for_budget(Repairs& repairs, std::span<const Lift> lifts, std::size_t count) {
  const auto db_at = [&](std::size_t each) { return repairs.score_at(each).task_db; };
  if (!lifts_are_confirmed(decibels(lifts.front().loss, lifts[count].loss), gain_at(repairs, count, 0))) count = 0;
  if (db_at(count) >= kPoorDb || db_at(lifts.size() - 1) < db_at(count) + kHalfBitDb) return count;
  const double wanted = std::min(kFairDb, db_at(lifts.size() - 1) - kMarginDb);
  return repairs.fewest(count, [&](std::size_t each) { return db_at(each) >= wanted; });
}

/// The fastest draft, and a few with more lifts than were chosen, each clearly better than the one before.
void list_alternatives(const Draft& draft, std::span<const Lift> lifts, std::size_t chosen, Repairs& repairs,
                       Evidence& evidence) {
  constexpr std::size_t kMostAlternatives = 4;
  constexpr double kStepDb = 3;
  if (chosen > 0) evidence.alternatives.push_back({"no repair", "--without repair", draft});
  for (std::size_t count = chosen; evidence.alternatives.size() < kMostAlternatives;) {
    const double floor = std::floor(repairs.score_at(count).sqnr_db + kStepDb - kMarginDb);
    const auto reaches = [&](std::size_t each) { return repairs.score_at(each).sqnr_db >= floor + kMarginDb; };
    count = repairs.fewest(count, reaches);
    if (!reaches(count)) break;
    evidence.alternatives.push_back(
        {counted(count, "repair"), text("--min-sqnr {}", floor), with_lifts(draft, lifts, count)});
  }
}

}  // namespace

Outcomes steps::mix_precisions(Draft& draft, Evidence& evidence) {
  const Needs& needs = evidence.recipe.needs;
  // Operators without multiply-adds could still be lifted, but the user wants one width throughout.
  if (needs.max_lifted == 0 && evidence.recipe.goal.weights != Weights::int4 && !needs.of_accuracy()) return {};
  const Survey* survey = evidence.survey(draft);
  if (survey == nullptr) return {};
  const SpeedModel speed = evidence.speed_of(draft);
  const LiftFacts facts{evidence.target, survey->of(draft), speed, evidence.product_shares(draft),
                        evidence.resources.threads};
  const std::optional<Budgets> budgets = budgets_for(draft, facts, evidence.recipe);
  const double task_db = evidence.score_of_current(draft).task_db;
  std::vector<Lift> lifts;
  std::size_t budgeted = 0;
  if (budgets) {
    std::tie(lifts, budgeted) = lifts_for(draft, facts, *budgets, task_db, evidence.monitor);
  } else {
    lifts = rank_lifts(draft, facts, needs.of_accuracy() || task_db < kFairDb, evidence.monitor);
  }
  while (needs.min_speedup && lifts.size() > 1 && speed.float_time() < *needs.min_speedup * lifts.back().time)
    lifts.pop_back();

  Repairs repairs(
      lifts.size() - 1, [&](std::size_t count) { return with_lifts(draft, lifts, count); }, evidence);
  const std::size_t count =
      repairs.fewest_for_needs(budgets ? count_for_budget(repairs, lifts, std::min(budgeted, lifts.size() - 1))
                                       : usual_count(repairs, lifts, speed.float_time()));
  if (evidence.recipe.lists_candidates) list_alternatives(draft, lifts, count, repairs, evidence);
  if (count == 0)
    return outcome(Refinement::repair, "no layer is worth its cost in speed" + repairs.describe_drop(0), false);
  const double gain = gain_at(repairs, count, 0).db;
  draft = with_lifts(std::move(draft), lifts, count);
  evidence.draft_changed(repairs.score_at(count));
  const auto layers = std::ranges::count_if(
      draft.weight_indices, [&](const auto& entry) { return draft.choices[entry.first]->cause == Cause::sensitive; });
  return outcome(Refinement::repair,
                 text("{:+.1f} dB from {} lifted{}", gain, counted(layers, "layer"), repairs.describe_drop(count)));
}

}  // namespace octile
