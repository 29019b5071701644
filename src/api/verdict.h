#pragma once

#include <span>
#include <string>

#include "api/job.h"
#include "api/result.h"
#include "plan/weight_account.h"
#include "verify/verifier.h"

namespace octile {

VerifySettings verify_settings(const Job& job, double products);

/// Warns of outputs that were not compared, and of a poor result, with `advice` after it.
void warn_of_answers(const Verification& checked, const std::string& advice, Monitor& monitor);

/// Completes the report, warns of a result that is poor, slow or unchanged, and throws if it misses a stated need.
void give_verdict(Job& job, ResultState& result);

}  // namespace octile
