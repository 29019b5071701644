#pragma once

#include <vector>

#include "backends/backend.h"
#include "octile/compare.h"

namespace octile {

/// Profiles both models one after the other. Empty for a back end that cannot.
std::vector<OperatorTime> time_operators(const Backend& backend, const Graph& floats, const Graph& quantized,
                                         const Sample& sample, const SessionSettings& settings, Monitor& monitor);

}  // namespace octile
