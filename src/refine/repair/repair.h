#pragma once

#include "plan/speed.h"
#include "refine/measure/scorer.h"
#include "refine/measure/sensitivity.h"

namespace octile {

/// Above this, error no longer shows in a task's metric.
inline constexpr double kAmpleDb = 42;

/// Lifts the fewest layers to float, or to 16 bits on a fully integer target: up to the knee of harm against lost
/// speed, or as far as --min-sqnr or the user's metric asks. `score` is the draft's, before and after.
RefinementOutcome repair(Draft& draft, Score& score, const Harm& harm, const SpeedModel& speed, const Scorer& judge,
                         const RefineSettings& settings, Monitor& monitor);

}  // namespace octile
