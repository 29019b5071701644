#pragma once

// Statistics of a rewritten model, from a pass over the prepared one.

#include <span>
#include <vector>

#include "calibrate/pass.h"
#include "rewrite/rewrite.h"

namespace octile {

/// What to tap in the prepared model to meet requests for values of the rewritten one.
std::vector<TapRequest> trace_back(const Graph& prepared, const Rewritten& rewritten,
                                   std::span<const TapRequest> requests);

/// Adds the statistics of the new values, and drops those of the values that left the graph.
void carry_over(const Rewritten& rewritten, StatisticsData& statistics);

}  // namespace octile
