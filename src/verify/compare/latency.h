#pragma once

#include <vector>

#include "base/monitor.h"
#include "octile/compare.h"
#include "runtime/session.h"

namespace octile {

/// Profiles both models on ONNX Runtime, one after the other. Each node counts with its best of a few runs.
std::vector<OperatorTime> time_operators(const Graph& floats, const Graph& quantized, const Sample& sample,
                                         const SessionSettings& settings, Monitor& monitor);

}  // namespace octile
