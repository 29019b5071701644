#pragma once

// --tune: the graph's form and its integer layers, chosen by timing candidates on the target's runtime.

#include "api/job.h"
#include "calibrate/statistics.h"
#include "refine/recipe.h"

namespace octile {

/// The options with --full-range-weights added, if the target narrows its weights and this processor has no need of it.
Options for_this_processor(Options options);

/// Leaves the job with the fastest rewrites and `draft` with the fastest choices, and gives their speed-up over the
/// user's model. `statistics` must cover every value of the job's prepared graph.
double tune(Job& job, const Recipe& recipe, const StatisticsData& statistics, Draft& draft, Report& report);

/// Whether the target's costs fit this machine so badly that timing would likely find a faster result.
bool tuning_would_pay(double expected_speedup, const Verification& checked);
void suggest_tuning(double expected_speedup, const Verification& checked, Monitor& monitor);

}  // namespace octile
