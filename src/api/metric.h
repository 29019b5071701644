#pragma once

#include <functional>

#include "api/job.h"
#include "calibrate/statistics.h"

namespace octile {

/// How far the metric that --max-drop limits falls on a quantized model. Empty without that option. A reader
/// can be read only once, so the samples that were kept of it stand in.
std::function<double(const Graph&)> drop_measure(Job& job, const Data& data, const StatisticsData& statistics);

}  // namespace octile
