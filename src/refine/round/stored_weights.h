#pragma once

// Rounds the weights that have a format of their own. It never needs the whole model in memory.

#include <cstdint>

#include "refine/evidence.h"
#include "refine/measure/hessian.h"

namespace octile {

/// The memory that rounding takes, in bytes.
struct Footprint {
  std::uint64_t held = 0;         ///< the process and the plan
  std::uint64_t each_thread = 0;  ///< the largest weight's codes, twice, and slabs of its floats
  bool spills = false;            ///< the codes go to temporary files

  std::uint64_t least() const { return held + each_thread; }
};

Footprint footprint_of(const Draft& draft, std::uint64_t allowed);

/// Sets the weight's codes. With nothing known of its inputs, its relative error also stands for its sensitivity.
/// Throws if the weight is not finite.
void round_stored_weight(const Graph& graph, Weight& weight, const Hessian* inputs, bool spill,
                         const Evidence& evidence);

/// The same for all that have no codes yet.
void round_stored_weights(Draft& draft, const Evidence& evidence);

}  // namespace octile
