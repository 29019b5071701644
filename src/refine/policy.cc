#include "refine/policy.h"

#include <algorithm>
#include <cmath>

namespace octile {
namespace {

// The share of the result's time that repair may add to one whose loss shows in the task's metric, and to any other.
constexpr double kLossyTime = 0.08;
constexpr double kUsualTime = 0.04;
constexpr double kUsualGrowth = 0.25;
constexpr double kSlightGrowthBytes = 500'000;
// A lift must gain this much for the whole of the result's time, or of its size.
constexpr double kDbForTime = 25;
constexpr double kDbForSize = 4;
constexpr double kDbForLift = 0.1;
// The same price of time past the knee, and for a poor result there.
constexpr double kDearDbForTime = 70;
constexpr double kPoorDbForTime = 20;
constexpr double kLeastGainDb = 0.1;
// A gain in speed of under a tenth is not worth any loss of accuracy, and the table of costs can be a tenth out.
constexpr double kWorthwhileSpeedup = 1.1, kSureSpeedup = 1.2;

}  // namespace

Gain gain_of(const Score& before, const Score& after, Acceptance acceptance) {
  // Standard errors that a gain must exceed: nine times in ten, a change of no worth falls short of that.
  constexpr double kStandardErrors = 1.3;
  // Counts as one more sample's deviation, since a few samples can agree by chance.
  constexpr double kUsualSpreadDb = 0.5;
  constexpr double kClearDb = 1, kChanceOfWorstDb = 3;
  const auto count = static_cast<double>(after.sample_db.size());
  double sum = 0, squares = 0;
  for (std::size_t i = 0; i < after.sample_db.size(); ++i) {
    const double gain = after.sample_db[i] - before.sample_db[i];
    sum += gain;
    squares += gain * gain;
  }
  const double typical = sum / count, pooled = after.task_db - before.task_db;
  const double standard_error = std::sqrt(squares - sum * typical + kUsualSpreadDb * kUsualSpreadDb) / count;
  // The worst samples lead the pooled loss. It is mostly chance, so it only tips a close call, unless the step clips.
  const bool spares_worst =
      acceptance == Acceptance::if_never_worse ? pooled > 0 : pooled > -kChanceOfWorstDb || typical > kClearDb;
  const double chance = kStandardErrors * standard_error;
  const double least = acceptance == Acceptance::unless_worse ? -2 * chance : std::max(kLeastGainDb, chance);
  return {spares_worst && typical >= least, spares_worst ? typical : std::min(typical, pooled)};
}

bool gains_no_speed(double time, double float_time) { return float_time < kWorthwhileSpeedup * time; }

bool is_better_in_float(double speedup, double task_db, double clipping_db) {
  constexpr double kHarmfulClippingDb = -1;
  return task_db < kHighDb && speedup < (clipping_db < kHarmfulClippingDb ? kSureSpeedup : kWorthwhileSpeedup);
}

std::size_t lifts_within_half_size(std::span<const Lift> lifts) {
  const auto fits = [&](const Lift& lift) { return lift.bytes <= 2 * lifts.front().bytes; };
  return std::ranges::find_if_not(lifts, fits) - lifts.begin() - 1;
}

bool is_harmless(const Score& before, const Score& after, const Needs& needs) {
  constexpr double kNegligibleDb = 1;
  if (needs.min_sqnr && after.sqnr_db < std::min(before.sqnr_db, *needs.min_sqnr + kMarginDb)) return false;
  return after.task_db >= std::min(before.task_db - kNegligibleDb, kHighDb);
}

std::size_t fewest_probe_trials(double task_db, std::size_t probes, bool demanded) {
  // A poor result is worth five times the usual work, and a useless one whatever it takes.
  constexpr double kUselessDb = 6;
  constexpr std::size_t kNeededTrials = 16;
  return demanded || task_db < (5 * probes >= kNeededTrials ? kPoorDb : kUselessDb) ? kNeededTrials : 0;
}

double least_share_to_trace(double time, double float_time, std::size_t layers) {
  // Removing these shares gains about 1 dB and 3 dB.
  constexpr double kIfCheap = 0.2, kIfDear = 0.5;
  // Doing without a quantizer lifts the layers on both sides of it.
  const double usual_slowdown = 2 * (float_time / time - 1) / static_cast<double>(std::max<std::size_t>(layers, 1));
  return usual_slowdown > kUsualTime ? kIfDear : kIfCheap;
}

std::size_t lifts_within_half_gain(std::span<const Lift> lifts, double float_time) {
  const auto fits = [&](const Lift& lift) { return lift.time <= (lifts.front().time + float_time) / 2; };
  return std::ranges::find_if_not(lifts.subspan(1), fits) - lifts.subspan(1).begin();
}

std::size_t lifts_to_knee(std::span<const Lift> lifts, double task_db, double float_time) {
  const Lift& start = lifts.front();
  const auto db_at = [&](const Lift& lift) { return task_db + decibels(start.loss, lift.loss); };
  std::size_t best = 0;
  double best_merit = 0;
  for (std::size_t i = 1; i < lifts.size() && db_at(lifts[i - 1]) < kAmpleDb; ++i) {
    const double before = db_at(lifts[i - 1]);
    const double slowdown = lifts[i].time / start.time - 1;
    const double growth = lifts[i].bytes / start.bytes - 1;
    const double free_until = i <= lifts_within_half_size(lifts) ? kHighDb : kGoodDb;
    const bool forced = before < kRuinedDb || (before < free_until && gains_no_speed(start.time, float_time));
    const bool too_large =
        free_until < kHighDb || (growth > kUsualGrowth && lifts[i].bytes - start.bytes > kSlightGrowthBytes);
    if (!forced && (slowdown > (before < kFairDb ? kLossyTime : kUsualTime) || (before >= kPoorDb && too_large))) break;
    const double merit =
        db_at(lifts[i]) - task_db - kDbForTime * slowdown - kDbForSize * growth - kDbForLift * static_cast<double>(i);
    if (forced || before < kPoorDb || merit > best_merit) {
      best = i;
      best_merit = merit;
    }
  }
  // At high fidelity a small gain changes no answer, and a lifted layer may be slower than the costs say.
  return task_db >= kHighDb && db_at(lifts[best]) - task_db < kHalfBitDb ? 0 : best;
}

std::size_t lifts_within_budget(std::span<const Lift> lifts, double task_db, const LiftBudget& budget, bool was_asked) {
  // A budget is there to be spent, the more so if the user gave it, so time counts for less than at the knee.
  const double db_for_time = was_asked ? 2 : 10;
  const Lift& start = lifts.front();
  const auto db_at = [&](std::size_t count) { return task_db + decibels(start.loss, lifts[count].loss); };
  std::size_t best = 0;
  double best_merit = task_db;
  for (std::size_t i = 1; i < lifts.size() && budget.holds(lifts[i]) && db_at(i - 1) < kAmpleDb; ++i) {
    const double growth = budget.wide_weights ? 0 : lifts[i].bytes / start.bytes - 1;
    const double merit = db_at(i) - db_for_time * (lifts[i].time / start.time - 1) - kDbForSize * growth;
    if (merit <= best_merit) continue;
    best = i;
    best_merit = merit;
  }
  return best;
}

bool lifts_are_confirmed(double promised_db, Gain in_trial) {
  constexpr double kClearPromiseDb = 1;
  return in_trial.accepted || (promised_db >= kClearPromiseDb && in_trial.db >= kLeastGainDb);
}

std::size_t lifts_for_large_gain(std::span<const Lift> lifts, std::size_t count, double task_db, double float_time) {
  const Lift& start = lifts[count];
  if (task_db >= kGoodDb) return count;
  const double price = task_db < kPoorDb ? kPoorDbForTime : kDearDbForTime;
  double best_merit = 0;
  for (std::size_t i = count + 1; i < lifts.size() && !gains_no_speed(lifts[i].time, float_time); ++i) {
    const double gain = decibels(start.loss, lifts[i].loss);
    const double merit =
        gain - price * (lifts[i].time / start.time - 1) - kDbForSize * (lifts[i].bytes / start.bytes - 1);
    if (gain >= kLargeGainDb && merit > best_merit) {
      count = i;
      best_merit = merit;
    }
    if (task_db + gain >= kGoodDb) break;
  }
  return count;
}

}  // namespace octile
