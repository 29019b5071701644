#pragma once

#include <span>
#include <vector>

#include "base/monitor.h"
#include "plan/draft.h"
#include "refine/measure/channel_facts.h"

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

/// The layers on 8-bit integer grids that have no correction for those grids yet.
std::vector<RoundingTask> rounding_tasks(const Draft& draft, const Placement& placement, const Target& target);

/// Rounds those layers' weights to the nearest codes, and shifts each bias by the mean error that this leaves in the
/// layer's output, found from the means of its input's channels.
void correct_biases(Draft& draft, std::span<const RoundingTask> tasks, const AllChannelFacts& channels, int threads,
                    const Monitor& monitor);

}  // namespace octile
