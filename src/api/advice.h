#pragma once

#include <string>

#include "api/job.h"
#include "api/result.h"

namespace octile {

/// For a poor result: its likely causes, and only those remedies that this run would accept and has not tried.
std::string advice_for(const Job& job, const ResultState& result);

}  // namespace octile
