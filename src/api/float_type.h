#pragma once

// The type of what stays float in a result.

#include "api/job.h"
#include "calibrate/statistics.h"
#include "plan/draft.h"

namespace octile {

/// Whether the job turns a float32 model to float16, for which calibration must measure every value.
bool narrows_float32(const Job& job);

/// Sets the draft's float type, and the nodes that stay in float32 beside it.
void choose_float_type(Job& job, const StatisticsData& statistics, Draft& draft);

}  // namespace octile
