#pragma once

#include <span>

#include "api/job.h"
#include "api/result.h"
#include "verify/verifier.h"

namespace octile {

LayerCounts count_layers(std::span<const Decision> decisions);

/// How many of the kept samples the final check can afford.
std::size_t samples_to_check(const Job& job, std::size_t kept, double products);
VerifySettings verify_settings(const Job& job, double products);

/// Completes the report, warns of a result that is poor, slow or unchanged, and throws if it misses a stated need.
void give_verdict(Job& job, ResultState& result);

}  // namespace octile
