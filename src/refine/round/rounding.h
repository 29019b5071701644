#pragma once

#include <cstddef>
#include <span>

#include "calibrate/pass.h"
#include "refine/effort.h"

namespace octile {

/// Runs the fitting samples with taps that gather each layer's Gram matrix, then rounds its weights so that their
/// errors cancel. The same pass fills `statistics` for `requests`. Returns how many layers were rounded.
std::size_t round_weights(Draft& draft, const Allowance& allowance, std::span<const TapRequest> requests,
                          StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor);

/// A pass over some samples for `requests` alone.
void sketch_again(const Graph& graph, std::span<const Sample> samples, std::span<const TapRequest> requests,
                  StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor);

}  // namespace octile
