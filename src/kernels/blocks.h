#pragma once

#include <cstddef>

#include "kernels/spacing.h"

namespace octile {

/// The grid that a block of weights is put on.
struct BlockGrid {
  float lowest = 0;
  float highest = 15;
  bool symmetric = false;  ///< the zero point is 0
  bool search = false;     ///< try narrower ranges too, and not only the one that covers every weight
  float least_scale = 1e-30F;
  float emphasis = 0;  ///< each weight's importance gains this times its square over the block's mean square
  Spacing scales, codes = kWholeNumbers;
  /// The search tries this share of the covering scale, and 15 more that are each `step` less. One over 1 can win,
  /// since the zero point is whole.
  float widest = 1.06F, step = 0.02F;
};

/// Each array has `kPanel` entries, one for each of as many blocks.
struct BlockFits {
  float* scales;
  float* zero_points;
  float* errors;  ///< the sum of the squared errors of the nearest codes, each times its importance
};

/// Chooses a scale and zero point for each column of a full panel of `depth` rows. `importance` has one entry a row.
void fit_blocks(const float* panel, std::size_t depth, const float* importance, const BlockGrid& grid,
                const BlockFits& fits);

/// One block of some rows, at the moment when GPTQ comes to it.
struct PendingBlock {
  const float* weights;  ///< `depth` rows of `stride`, with one lane for each output
  const float* carried;  ///< the errors passed on to them, as in RoundingStep
  const float* factor;   ///< the block's own square of the Hessian's upper factor
  std::size_t depth, stride;
};

/// Rounds the block with each of several scales, passing errors on within it, and gives the scale and zero point that
/// leave least error in the layer's output. Both arrays have `stride` entries.
void fit_pending_block(const PendingBlock& block, const BlockGrid& grid, float* scales, float* zero_points);

}  // namespace octile
