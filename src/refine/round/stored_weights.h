#pragma once

// Rounds the weights that have a format of their own. It never needs the whole model in memory.

#include <algorithm>
#include <cstdint>
#include <functional>

#include "refine/evidence.h"
#include "refine/measure/hessian.h"

namespace octile {

/// The memory that rounding takes, in bytes.
struct Footprint {
  std::uint64_t held = 0;         ///< the process and the plan
  std::uint64_t each_thread = 0;  ///< the largest weight's codes, twice, and slabs of its floats
  std::uint64_t codes = 0;        ///< of all weights, which may wait in temporary files

  std::uint64_t least() const { return held + each_thread; }
  bool spills(std::uint64_t spare) const { return 2 * codes > std::min<std::uint64_t>(64'000'000, spare / 2); }
};

Footprint footprint_of(const Draft& draft);

/// Is told of each slab of a matrix, by its number of weights.
using RoundedCount = std::function<void(std::size_t)>;

/// Sets the weight's codes. With nothing known of its inputs, its relative error also stands for its sensitivity.
/// Throws if the weight is not finite.
void round_stored_weight(const Graph& graph, Weight& weight, const Hessian* inputs, bool spill,
                         const Evidence& evidence, const RoundedCount& count_rounded = {});

/// The same for all that have no codes yet.
void round_stored_weights(Draft& draft, const Evidence& evidence);

}  // namespace octile
