#pragma once

#include <string>

#include "calibrate/statistics.h"
#include "plan/draft.h"

namespace octile {

/// The layers in branches that no sample took find their ranges at run time where the target can, or take those of the
/// layer that reads their weight in another branch. The rest turn to float. Returns what the summary should say.
std::string settle_untaken_branches(const StatisticsData& statistics, const Target& target, Draft& draft);

}  // namespace octile
