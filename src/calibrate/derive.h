#pragma once

// Statistics that follow from another value's. Inside SiLU and its kin this saves two histograms of three, and lets
// the runtime fuse the activation as it does without taps.

#include <functional>
#include <span>
#include <vector>

#include "calibrate/pass.h"

namespace octile {

struct Derivation {
  ValueId value = kNone;
  ValueId source = kNone;
  std::function<float(float)> function;
};

/// The sketch of a function of the source's values. `measured` gives its exact extremes, if they are known.
Sketch mapped(const Sketch& source, const std::function<float(float)>& function, const Sketch* measured = nullptr);

/// Drops each request for a function of another requested value. One that needs its channels stays, without a
/// histogram, and so keeps its exact extremes.
std::vector<Derivation> thin_out(const Graph& graph, std::vector<TapRequest>& requests);

/// Fills in what was dropped, by passing the source's bins through the function.
void derive(const Graph& graph, std::span<const Derivation> derivations, StatisticsData& statistics, int threads);

}  // namespace octile
