#include "refine/policy.h"

#include <algorithm>

namespace octile {
namespace {

// The share of the result's time that repair may add to a poor result, and to any other.
constexpr double kPoorTime = 0.08;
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
// A gain in speed below this is not worth a poor result.
constexpr double kWorthwhileSpeedup = 1.1;

}  // namespace

Gain gain_of(const Score& before, const Score& after, Acceptance acceptance) {
  constexpr double kChanceDb = 3;
  constexpr double kClearDb = 1;
  // The worst samples lead the pooled error. It is mostly chance, so it only tips a close call, unless the step clips.
  const double typical = after.typical_db - before.typical_db, pooled = after.gain_over(before);
  const bool accepted =
      typical > 0 &&
      (acceptance == Acceptance::if_never_worse ? pooled > 0 : pooled > -kChanceDb || typical > kClearDb);
  return {accepted, accepted ? typical : std::min(typical, pooled)};
}

std::size_t fewest_probe_trials(double sqnr_db, std::size_t probes, bool demanded) {
  // A poor result is worth five times the usual work, and a useless one whatever it takes.
  constexpr double kUselessDb = 6;
  constexpr std::size_t kNeededTrials = 16;
  return demanded || sqnr_db < (5 * probes >= kNeededTrials ? kPoorDb : kUselessDb) ? kNeededTrials : 0;
}

std::size_t lifts_to_knee(std::span<const Lift> lifts, double sqnr_db, double float_time) {
  const Lift& start = lifts.front();
  const auto db_at = [&](const Lift& lift) { return sqnr_db + decibels(start.loss, lift.loss); };
  std::size_t best = 0;
  double best_merit = 0;
  for (std::size_t i = 1; i < lifts.size() && db_at(lifts[i - 1]) < kAmpleDb; ++i) {
    const double before = db_at(lifts[i - 1]);
    const double slowdown = lifts[i].time / start.time - 1;
    const double growth = lifts[i].bytes / start.bytes - 1;
    const bool little_to_lose = float_time < kWorthwhileSpeedup * start.time;
    const bool forced = before < kRuinedDb || (before < kFairDb + 2 * kMarginDb && little_to_lose);
    const bool too_large = growth > kUsualGrowth && lifts[i].bytes - start.bytes > kSlightGrowthBytes;
    if (!forced && (before < kPoorDb ? slowdown > kPoorTime : slowdown > kUsualTime || too_large)) break;
    const double merit =
        db_at(lifts[i]) - sqnr_db - kDbForTime * slowdown - kDbForSize * growth - kDbForLift * static_cast<double>(i);
    if (forced || before < kPoorDb || merit > best_merit) {
      best = i;
      best_merit = merit;
    }
  }
  return best;
}

std::size_t lifts_for_large_gain(std::span<const Lift> lifts, std::size_t count, double sqnr_db, double float_time) {
  const Lift& start = lifts[count];
  if (sqnr_db >= kGoodDb) return count;
  const double price = sqnr_db < kPoorDb ? kPoorDbForTime : kDearDbForTime;
  double best_merit = 0;
  for (std::size_t i = count + 1; i < lifts.size() && float_time >= kWorthwhileSpeedup * lifts[i].time; ++i) {
    const double gain = decibels(start.loss, lifts[i].loss);
    const double merit =
        gain - price * (lifts[i].time / start.time - 1) - kDbForSize * (lifts[i].bytes / start.bytes - 1);
    if (gain >= kLargeGainDb && merit > best_merit) {
      count = i;
      best_merit = merit;
    }
    if (sqnr_db + gain >= kGoodDb) break;
  }
  return count;
}

}  // namespace octile
