#pragma once

// The decisions of refining that hang on thresholds. They are plain functions, so that tables can test them.

#include <cstddef>
#include <span>

#include "refine/measure/scorer.h"
#include "refine/recipe.h"
#include "refine/repair/lifts.h"

namespace octile {

// Levels of the judge's loss. Above the first, error no longer shows in a task's metric.
inline constexpr double kAmpleDb = 42, kHighDb = 35, kGoodDb = 25, kFairDb = 20, kRuinedDb = 10;
/// One bit of precision.
inline constexpr double kLargeGainDb = 6;
/// What a repair must gain where a smaller gain could be chance, or is not worth its price.
inline constexpr double kHalfBitDb = kLargeGainDb / 2;
/// The final check uses other samples than those that steer, so repair aims this much higher than a need.
inline constexpr double kMarginDb = 1;

struct Gain {
  bool accepted = false;
  double db = 0;
};

/// A gain is accepted only if it is beyond what the spread between the samples could give by chance.
Gain gain_of(const Score& before, const Score& after, Acceptance acceptance);

/// What storing a weight in 16 bits surely keeps.
inline constexpr double kDbOf16Bits = 60;

/// Whether a change that only saves bytes costs too little to mind, and keeps a stated need.
bool is_harmless(const Score& before, const Score& after, const Needs& needs);

/// The trials that measure sensitivity even where the allowance does not pay for them.
std::size_t fewest_probe_trials(double task_db, std::size_t probes, bool demanded);

/// The share of the loss that a few sources of error must hold to be worth finding. It is larger where lifting a usual
/// layer would cost more time than repair may spend.
double least_share_to_trace(double time, double float_time, std::size_t layers);

/// Whether the result is so little faster than float that lifting layers costs next to nothing.
bool gains_no_speed(double time, double float_time);

/// Whether activations should stay float. If clipping did harm, the answers hang on extreme values, which new samples
/// will pass. That loss shows in no trial, so the gain in speed must then be a sure one.
bool is_better_in_float(double speedup, double task_db, double clipping_db);

/// The most lifts with which the weights take no more than half of their size in float.
std::size_t lifts_within_half_size(std::span<const Lift> lifts);

/// The most lifts with which the result keeps half of the time that it saves.
std::size_t lifts_within_half_gain(std::span<const Lift> lifts, double float_time);

/// How many of the lifts to make when the user states no need: those up to the knee of accuracy against speed.
std::size_t lifts_to_knee(std::span<const Lift> lifts, double task_db, double float_time);

/// The same where a budget decides: those that it holds, until the result is ample or the rest promise next to nothing.
std::size_t lifts_within_budget(std::span<const Lift> lifts, double task_db, const LiftBudget& budget, bool was_asked);

/// Sensitivity was measured on other samples and free of the other layers' noise. Where it promises a clear gain, a
/// trial need only agree with it.
bool lifts_are_confirmed(double promised_db, Gain in_trial);

/// A result that is not yet good may pay more than the knee allows, but only for a large gain. Returns the best count
/// of lifts for that, or `count` if there is none. `task_db` is the result's with `count` lifts.
std::size_t lifts_for_large_gain(std::span<const Lift> lifts, std::size_t count, double task_db, double float_time);

}  // namespace octile
