#include "kernels/blocks.h"

#include <algorithm>
#include <vector>

#include "kernels/matrix.h"
#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/blocks.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

#include "kernels/spacing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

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

/// The nearest scale that may be stored and is no smaller.
HWY_INLINE Vector storable(const BlockGrid& grid, Vector scale) {
  const Floats d;
  scale = hn::Max(scale, hn::Set(d, grid.least_scale));
  const hn::RebindToUnsigned<Floats> words;
  const Vector step = hn::Set(d, grid.scales.least_step);
  const Vector stepped = grid.scales.least_step > 0 ? hn::Mul(hn::Ceil(hn::Div(scale, step)), step) : scale;
  const auto dropped = hn::Set(words, (1U << (kFloatFractionBits - grid.scales.fraction_bits)) - 1);
  const Vector narrow = hn::BitCast(d, hn::AndNot(dropped, hn::Add(hn::BitCast(words, stepped), dropped)));
  return hn::IfThenElse(hn::IsFinite(narrow), narrow, scale);
}

/// The least scale whose codes reach from `low` to `high`.
HWY_INLINE Vector covering_scale(const BlockGrid& grid, Vector low, Vector high) {
  const Floats d;
  const Vector levels = hn::Set(d, grid.highest - grid.lowest);
  return grid.symmetric ? hn::Max(hn::Div(low, hn::Set(d, grid.lowest)), hn::Div(high, hn::Set(d, grid.highest)))
                        : hn::Sub(hn::Div(high, levels), hn::Div(low, levels));
}

HWY_INLINE void keep_better(const Blocks& blocks, Vector scale, Vector zero_point, Fit& best) {
  const Floats d;
  const Vector lowest = hn::Set(d, blocks.grid.lowest), highest = hn::Set(d, blocks.grid.highest);
  zero_point = hn::Clamp(zero_point, lowest, highest);
  const Vector inverse = hn::Div(hn::Set(d, 1), scale);
  const Vector least = hn::Sub(lowest, zero_point), most = hn::Sub(highest, zero_point);
  Vector error = hn::Zero(d);
  for (std::size_t k = 0; k < blocks.depth; ++k) {
    const Vector weight = hn::LoadU(d, blocks.weights + (k * kPanel));
    const Vector gap =
        hn::NegMulAdd(hn::Clamp(nearest_code(hn::Mul(weight, inverse), blocks.grid.codes), least, most), scale, weight);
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
  const Vector zero = hn::Zero(d), half = hn::Set(d, 0.5F);
  Vector low = zero, high = zero, squares = zero;
  for (std::size_t k = 0; k < blocks.depth; ++k) {
    const Vector weight = hn::LoadU(d, blocks.weights + (k * kPanel));
    low = hn::Min(low, weight);
    high = hn::Max(high, weight);
    squares = hn::MulAdd(weight, weight, squares);
  }
  blocks.emphasis =
      hn::Div(hn::Set(d, grid.emphasis * static_cast<float>(blocks.depth)), hn::Max(squares, hn::Set(d, 1e-30F)));
  const Vector covering = covering_scale(grid, low, high);
  const Vector middle = hn::MulAdd(low, half, hn::Mul(high, half));
  const Vector middle_code = hn::Set(d, (grid.lowest + grid.highest) / 2);

  Fit best{zero, zero, zero};
  Vector scale = storable(grid, covering);
  keep_better(blocks, scale, grid.symmetric ? zero : hn::Round(hn::Sub(middle_code, hn::Div(middle, scale))), best);
  for (int step = 0; grid.search && step < kSteps; ++step) {
    scale = storable(grid, hn::Mul(covering, hn::Set(d, grid.widest - (grid.step * static_cast<float>(step)))));
    const Vector below = grid.symmetric ? zero : hn::Floor(hn::Sub(middle_code, hn::Div(middle, scale)));
    keep_better(blocks, scale, below, best);
    if (!grid.symmetric) keep_better(blocks, scale, hn::Add(below, hn::Set(d, 1)), best);
  }
  return best;
}

/// The search among the scales of a pending block, for one vector of outputs at a time.
class PendingSearch {
 public:
  PendingSearch(const PendingBlock& block, const BlockGrid& grid)
      : block_(block),
        grid_(grid),
        shares_(block.depth * block.depth),
        targets_(block.depth * hn::Lanes(Floats())),
        gaps_(kAtOnce * targets_.size()) {
    for (std::size_t i = 0; i < block.depth; ++i) {
      for (std::size_t j = i + 1; j < block.depth; ++j) shares_[(i * block.depth) + j] = entry(i, j) / entry(i, i);
    }
  }

  Fit best_fit(std::size_t lane) {
    const Floats d;
    Vector low = hn::Zero(d), high = low;
    find_targets(lane, low, high);
    const Vector covering = covering_scale(grid_, low, high);
    const Vector middle = hn::Mul(hn::Add(low, high), hn::Set(d, 0.5F));
    // The work for each weight grows with the block, and the gain falls.
    const int count = static_cast<int>(std::clamp<std::size_t>(kWork / block_.depth, 2 * kAtOnce, kMostScales));
    Fit best{storable(grid_, covering), hn::Zero(d), hn::Inf(d)};
    for (int first = 0; first < count; first += kAtOnce) {
      // GCC would build a default constructor for another target than this code's.
      Fit fits[kAtOnce] = {best, best, best, best};
      for (int at = 0; at < kAtOnce; ++at) {
        const float share =
            grid_.widest - (kSpan * grid_.step * static_cast<float>(first + at) / static_cast<float>(count - 1));
        const Vector scale = storable(grid_, hn::Mul(covering, hn::Set(d, share)));
        const Vector centre =
            hn::Round(hn::Sub(hn::Set(d, (grid_.lowest + grid_.highest) / 2), hn::Div(middle, scale)));
        const Vector zero_point = hn::Clamp(centre, hn::Set(d, grid_.lowest), hn::Set(d, grid_.highest));
        fits[at] = {scale, grid_.symmetric ? hn::Zero(d) : zero_point, hn::Zero(d)};
      }
      round_with(fits);
      for (const Fit& fit : fits) {
        const auto better = hn::Lt(fit.error, best.error);
        best = {hn::IfThenElse(better, fit.scale, best.scale), hn::IfThenElse(better, fit.zero_point, best.zero_point),
                hn::IfThenElse(better, fit.error, best.error)};
      }
    }
    return best;
  }

 private:
  /// Several scales are tried side by side, since each column waits for the one before.
  static constexpr int kAtOnce = 4;
  static constexpr std::size_t kWork = 1024, kMostScales = 32;
  static constexpr float kSpan = 14;  // in steps

  float entry(std::size_t row, std::size_t column) const { return block_.factor[(row * block_.depth) + column]; }

  /// The weights that would best make up for the errors so far, if they need not be rounded.
  void find_targets(std::size_t lane, Vector& low, Vector& high) {
    const Floats d;
    const std::size_t lanes = hn::Lanes(d), depth = block_.depth;
    for (std::size_t i = depth; i-- > 0;) {
      Vector shift = hn::Div(hn::LoadU(d, block_.carried + (i * block_.stride) + lane), hn::Set(d, entry(i, i)));
      for (std::size_t j = i + 1; j < depth; ++j)
        shift = hn::NegMulAdd(hn::Set(d, shares_[(i * depth) + j]), hn::LoadU(d, &gaps_[j * lanes]), shift);
      hn::StoreU(shift, d, &gaps_[i * lanes]);
      const Vector target = hn::Add(hn::LoadU(d, block_.weights + (i * block_.stride) + lane), shift);
      hn::StoreU(target, d, &targets_[i * lanes]);
      low = hn::Min(low, target);
      high = hn::Max(high, target);
    }
  }

  HWY_INLINE void round_with(Fit (&fits)[kAtOnce]) {
    const Floats d;
    const std::size_t lanes = hn::Lanes(d), depth = block_.depth;
    Vector inverses[kAtOnce];
    for (int at = 0; at < kAtOnce; ++at) inverses[at] = hn::Div(hn::Set(d, 1), fits[at].scale);
    for (std::size_t i = depth; i-- > 0;) {
      const Vector target = hn::LoadU(d, &targets_[i * lanes]);
      Vector wanted[kAtOnce] = {target, target, target, target};
      for (std::size_t j = depth - 1; j > i; --j) {
        const Vector share = hn::Set(d, shares_[(i * depth) + j]);
        HWY_UNROLL(4)
        for (int at = 0; at < kAtOnce; ++at)
          wanted[at] = hn::MulAdd(share, hn::LoadU(d, &gaps_[((j * kAtOnce) + at) * lanes]), wanted[at]);
      }
      HWY_UNROLL(4)
      for (int at = 0; at < kAtOnce; ++at) {
        Fit& fit = fits[at];
        const Vector code =
            hn::Clamp(hn::Add(nearest_code(hn::Mul(wanted[at], inverses[at]), grid_.codes), fit.zero_point),
                      hn::Set(d, grid_.lowest), hn::Set(d, grid_.highest));
        const Vector rounded = hn::Mul(hn::Sub(code, fit.zero_point), fit.scale);
        const Vector residual = hn::Mul(hn::Sub(wanted[at], rounded), hn::Set(d, entry(i, i)));
        fit.error = hn::MulAdd(residual, residual, fit.error);
        hn::StoreU(hn::Sub(target, rounded), d, &gaps_[((i * kAtOnce) + at) * lanes]);
      }
    }
  }

  PendingBlock block_;
  BlockGrid grid_;
  std::vector<float> shares_;  // of each later column's error that a column makes up for
  AlignedFloats targets_, gaps_;
};

}  // namespace

void fit_pending_block(const PendingBlock& block, const BlockGrid& grid, float* scales, float* zero_points) {
  const Floats d;
  PendingSearch search(block, grid);
  for (std::size_t lane = 0; lane < block.stride; lane += hn::Lanes(d)) {
    const Fit fit = search.best_fit(lane);
    hn::StoreU(fit.scale, d, scales + lane);
    hn::StoreU(fit.zero_point, d, zero_points + lane);
  }
}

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
HWY_EXPORT(fit_pending_block);

void fit_pending_block(const PendingBlock& block, const BlockGrid& grid, float* scales, float* zero_points) {
  HWY_DYNAMIC_DISPATCH(fit_pending_block)(block, grid, scales, zero_points);
}

void fit_blocks(const float* panel, std::size_t depth, const float* importance, const BlockGrid& grid,
                const BlockFits& fits) {
  HWY_DYNAMIC_DISPATCH(fit_blocks)(panel, depth, importance, grid, fits);
}

}  // namespace octile
#endif
