// Lifts the fewest layers that it must: up to the knee of accuracy against speed, or as far as the user's needs ask.

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "refine/policy.h"
#include "refine/repair/needs.h"
#include "refine/steps.h"

namespace octile {
namespace {

/// Lifting only removes error, so either measure may show it. One close call can hide it from the pooled one.
double gain_at(Repairs& repairs, std::size_t count, std::size_t over) {
  const Score &after = repairs.score_at(count), &before = repairs.score_at(over);
  return std::max(after.gain_over(before), after.typical_db - before.typical_db);
}

std::size_t usual_count(Repairs& repairs, std::span<const Lift> lifts, double float_time) {
  const auto db_at = [&](std::size_t count) { return repairs.score_at(count).sqnr_db; };
  std::size_t count = lifts_to_knee(lifts, db_at(0), float_time);
  if (gain_at(repairs, count, 0) <= 0) count = 0;
  const std::size_t further = lifts_for_large_gain(lifts, count, db_at(count), float_time);
  if (gain_at(repairs, further, count) >= kLargeGainDb / 2) count = further;
  // Errors that ruin an output do not add up as the ranking assumes, so only trials can find where they end.
  if (db_at(count) >= kRuinedDb || db_at(lifts.size() - 1) < kRuinedDb) return count;
  const double wanted = std::min(kFairDb, db_at(lifts.size() - 1) - kMarginDb);
  return repairs.fewest(count, [&](std::size_t each) { return db_at(each) >= wanted; });
}

}  // namespace

Outcomes steps::mix_precisions(Draft& draft, Evidence& evidence) {
  const Survey* survey = evidence.survey(draft);
  if (survey == nullptr) return {};
  const Needs& needs = evidence.recipe.needs;
  const SpeedModel speed(draft.graph, evidence.target, measured_sizes(draft.graph, evidence.statistics));
  const bool all = needs.of_accuracy() || evidence.score_of_current(draft).sqnr_db < kFairDb;
  std::vector<Lift> lifts = rank_lifts(draft, survey->of(draft), speed, evidence.target, all, evidence.monitor);
  while (needs.min_speedup && lifts.size() > 1 && speed.float_time() < *needs.min_speedup * lifts.back().time)
    lifts.pop_back();

  Repairs repairs(
      lifts.size() - 1, [&](std::size_t count) { return with_lifts(draft, lifts, count); }, evidence);
  const std::size_t count = repairs.fewest_for_needs(usual_count(repairs, lifts, speed.float_time()));
  if (count == 0) return outcome("repair", "no layer is worth its cost in speed" + repairs.describe_drop(0), false);
  const double gain = gain_at(repairs, count, 0);
  draft = with_lifts(std::move(draft), lifts, count);
  const auto layers = std::ranges::count_if(
      draft.weight_indices, [&](const auto& entry) { return draft.choices[entry.first]->cause == Cause::sensitive; });
  return outcome("repair",
                 text("{:+.1f} dB from {} lifted{}", gain, counted(layers, "layer"), repairs.describe_drop(count)));
}

}  // namespace octile
