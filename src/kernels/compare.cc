#include "kernels/compare.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/compare.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Doubles = hn::ScalableTag<double>;
using Floats = hn::Rebind<float, Doubles>;

struct LaneSums {
  hn::Vec<Doubles> signal, noise, dot, measured;
  hn::Mask<Floats> broken;

  template <bool kCareful>
  HWY_INLINE void add(hn::Vec<Floats> reference, hn::Vec<Floats> other) {
    if constexpr (kCareful) {
      const auto counts = hn::IsFinite(reference), sound = hn::IsFinite(other);
      broken = hn::Or(broken, hn::AndNot(sound, counts));
      reference = hn::IfThenElseZero(counts, reference);
      other = hn::IfThenElseZero(hn::And(counts, sound), other);
    }
    const auto r = hn::PromoteTo(Doubles(), reference), m = hn::PromoteTo(Doubles(), other);
    const auto error = hn::Sub(r, m);
    signal = hn::MulAdd(r, r, signal);
    noise = hn::MulAdd(error, error, noise);
    dot = hn::MulAdd(r, m, dot);
    measured = hn::MulAdd(m, m, measured);
  }
};

template <bool kCareful>
ErrorSums sum_errors(std::span<const float> reference, std::span<const float> measured) {
  const Floats d;
  const Doubles wide;
  const std::size_t count = std::min(reference.size(), measured.size()), lanes = hn::Lanes(d);
  LaneSums sums{hn::Zero(wide), hn::Zero(wide), hn::Zero(wide), hn::Zero(wide), hn::MaskFalse(d)};
  std::size_t i = 0;
  for (; i + lanes <= count; i += lanes) sums.add<kCareful>(hn::LoadU(d, &reference[i]), hn::LoadU(d, &measured[i]));
  if (i < count) sums.add<kCareful>(hn::LoadN(d, &reference[i], count - i), hn::LoadN(d, &measured[i], count - i));
  return {hn::ReduceSum(wide, sums.signal),
          hn::AllFalse(d, sums.broken) ? hn::ReduceSum(wide, sums.noise) : std::numeric_limits<double>::infinity(),
          hn::ReduceSum(wide, sums.dot), hn::ReduceSum(wide, sums.measured)};
}

}  // namespace

ErrorSums compare_values(std::span<const float> reference, std::span<const float> measured) {
  // Finite floats cannot overflow a double, so the quick sums show whether the careful ones are needed.
  const ErrorSums sums = sum_errors<false>(reference, measured);
  return std::isfinite(sums.noise) ? sums : sum_errors<true>(reference, measured);
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(compare_values);

ErrorSums compare_values(std::span<const float> reference, std::span<const float> measured) {
  return HWY_DYNAMIC_DISPATCH(compare_values)(reference, measured);
}

}  // namespace octile
#endif
