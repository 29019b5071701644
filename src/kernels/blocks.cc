#include "kernels/blocks.h"

#include "kernels/matrix.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/blocks.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

// The shares of the covering scale that the search tries. Wider ones can win since the zero point is whole.
constexpr float kWidest = 1.06F, kStep = 0.02F;
constexpr int kSteps = 16;

/// Each lane follows one block.
struct Blocks {
  const float* weights;
  std::size_t depth;
  const float* importance;
  BlockGrid grid;
  Vector emphasis;  // times a weight's square, is added to its importance
};

struct Fit {
  Vector scale, zero_point, error;
};

HWY_INLINE void keep_better(const Blocks& blocks, Vector scale, Vector zero_point, Fit& best) {
  const Floats d;
  const Vector lowest = hn::Set(d, blocks.grid.lowest), highest = hn::Set(d, blocks.grid.highest);
  zero_point = hn::Clamp(zero_point, lowest, highest);
  const Vector inverse = hn::Div(hn::Set(d, 1), scale);
  const Vector least = hn::Sub(lowest, zero_point), most = hn::Sub(highest, zero_point);
  Vector error = hn::Zero(d);
  for (std::size_t k = 0; k < blocks.depth; ++k) {
    const Vector weight = hn::LoadU(d, blocks.weights + (k * kPanel));
    const Vector gap = hn::NegMulAdd(hn::Clamp(hn::Round(hn::Mul(weight, inverse)), least, most), scale, weight);
    const Vector stress = hn::MulAdd(hn::Mul(weight, blocks.emphasis), weight, hn::Set(d, blocks.importance[k]));
    error = hn::MulAdd(hn::Mul(gap, stress), gap, error);
  }
  const auto better = hn::Or(hn::Lt(error, best.error), hn::Eq(best.scale, hn::Zero(d)));
  best = {hn::IfThenElse(better, scale, best.scale), hn::IfThenElse(better, zero_point, best.zero_point),
          hn::IfThenElse(better, error, best.error)};
}

HWY_INLINE Fit best_fit(Blocks blocks) {
  const Floats d;
  const BlockGrid& grid = blocks.grid;
  const Vector zero = hn::Zero(d), half = hn::Set(d, 0.5F), least_scale = hn::Set(d, grid.least_scale);
  Vector low = zero, high = zero, squares = zero;
  for (std::size_t k = 0; k < blocks.depth; ++k) {
    const Vector weight = hn::LoadU(d, blocks.weights + (k * kPanel));
    low = hn::Min(low, weight);
    high = hn::Max(high, weight);
    squares = hn::MulAdd(weight, weight, squares);
  }
  blocks.emphasis =
      hn::Div(hn::Set(d, grid.emphasis * static_cast<float>(blocks.depth)), hn::Max(squares, hn::Set(d, 1e-30F)));
  const Vector levels = hn::Set(d, grid.highest - grid.lowest);
  const Vector covering = grid.symmetric
                              ? hn::Max(hn::Div(low, hn::Set(d, grid.lowest)), hn::Div(high, hn::Set(d, grid.highest)))
                              : hn::Sub(hn::Div(high, levels), hn::Div(low, levels));
  const Vector middle = hn::MulAdd(low, half, hn::Mul(high, half));
  const Vector middle_code = hn::Set(d, (grid.lowest + grid.highest) / 2);

  Fit best{zero, zero, zero};
  Vector scale = hn::Max(covering, least_scale);
  keep_better(blocks, scale, grid.symmetric ? zero : hn::Round(hn::Sub(middle_code, hn::Div(middle, scale))), best);
  for (int step = 0; grid.search && step < kSteps; ++step) {
    scale = hn::Max(hn::Mul(covering, hn::Set(d, kWidest - (kStep * static_cast<float>(step)))), least_scale);
    const Vector below = grid.symmetric ? zero : hn::Floor(hn::Sub(middle_code, hn::Div(middle, scale)));
    keep_better(blocks, scale, below, best);
    if (!grid.symmetric) keep_better(blocks, scale, hn::Add(below, hn::Set(d, 1)), best);
  }
  return best;
}

}  // namespace

void fit_blocks(const float* panel, std::size_t depth, const float* importance, const BlockGrid& grid,
                const BlockFits& fits) {
  const Floats d;
  for (std::size_t lane = 0; lane < kPanel; lane += hn::Lanes(d)) {
    const Fit fit = best_fit({panel + lane, depth, importance, grid, hn::Zero(d)});
    hn::StoreU(fit.scale, d, fits.scales + lane);
    hn::StoreU(fit.zero_point, d, fits.zero_points + lane);
    hn::StoreU(fit.error, d, fits.errors + lane);
  }
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(fit_blocks);

void fit_blocks(const float* panel, std::size_t depth, const float* importance, const BlockGrid& grid,
                const BlockFits& fits) {
  HWY_DYNAMIC_DISPATCH(fit_blocks)(panel, depth, importance, grid, fits);
}

}  // namespace octile
#endif
