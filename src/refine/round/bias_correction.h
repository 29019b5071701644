#pragma once

#include <vector>

#include "plan/draft.h"

namespace octile {

/// A layer whose weights the placement quantizes, with their grid.
struct RoundingTask {
  Layer layer;
  Quantizer weights;
  float input_scale = 0;     ///< 0 if the input has no fixed one
  bool takes_shift = false;  ///< there is a bias, or room for one at no cost

  /// One for each output channel.
  std::vector<float> row_scales() const;
};

/// The layers whose kernels take 8-bit integer weights. Biases are shifted only if `shifts_biases`.
std::vector<RoundingTask> rounding_tasks(const Draft& draft, const Placement& placement, const Target& target,
                                         bool shifts_biases);

}  // namespace octile
