#pragma once

#include <functional>

#include "api/job.h"

namespace octile {

/// How far the metric that --max-drop limits falls on a quantized model. Empty without that option.
std::function<double(const Graph&)> drop_measure(Job& job);

}  // namespace octile
