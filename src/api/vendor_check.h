#pragma once

#include <span>

#include "api/job.h"

namespace octile {

/// Has the vendor's compiler build the result, where the target has one, and compares its simulator with octile's own
/// check on the first samples. Warns of whatever differs.
std::optional<Compilation> check_with_compiler(Job& job, const Graph& quantized, std::span<const Sample> samples,
                                               double products, const Build& build);

/// Tells which nodes the target's GPU back end would hand back to the CPU, where octile has its list of kernels.
void check_gpu_kernels(Job& job, const Graph& result);

}  // namespace octile
