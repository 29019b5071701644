#include "kernels/divergence.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/divergence.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

Divergence softmax_divergence(std::span<const float> reference, std::span<const float> measured) {
  constexpr float kLowest = std::numeric_limits<float>::lowest();
  // A logit this far below the largest has no probability to speak of. Masked logits are held here.
  constexpr float kFloor = -60;
  const hn::ScalableTag<float> d;
  const std::size_t count = reference.size(), lanes = hn::Lanes(d);
  const auto lowest = hn::Set(d, kLowest), floor = hn::Set(d, kFloor);

  auto top_a = lowest, top_b = lowest;
  auto broken = hn::MaskFalse(d);
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto a = hn::LoadNOr(lowest, d, &reference[i], count - i),
               b = hn::LoadNOr(lowest, d, &measured[i], count - i);
    broken = hn::Or(broken, hn::Or(hn::IsNaN(a), hn::IsNaN(b)));
    top_a = hn::Max(top_a, a);
    top_b = hn::Max(top_b, b);
  }
  top_a = hn::MaxOfLanes(d, top_a);
  top_b = hn::MaxOfLanes(d, top_b);
  const double largest_a = hn::GetLane(top_a), largest_b = hn::GetLane(top_b);
  if (!hn::AllFalse(d, broken) || !std::isfinite(largest_a + largest_b))
    return {.nats = std::numeric_limits<double>::infinity()};

  auto sum_a = hn::Zero(d), sum_b = hn::Zero(d), gap = hn::Zero(d);
  for (std::size_t i = 0; i < count; i += lanes) {
    const auto a = hn::Max(hn::Sub(hn::LoadNOr(lowest, d, &reference[i], count - i), top_a), floor);
    const auto b = hn::Max(hn::Sub(hn::LoadNOr(lowest, d, &measured[i], count - i), top_b), floor);
    const auto share = hn::Exp(d, a);
    sum_a = hn::Add(sum_a, share);
    sum_b = hn::Add(sum_b, hn::Exp(d, b));
    gap = hn::MulAdd(share, hn::Sub(a, b), gap);
  }
  const double total_a = hn::ReduceSum(d, sum_a), total_b = hn::ReduceSum(d, sum_b);
  return {std::max(0.0, hn::ReduceSum(d, gap) / total_a + std::log(total_b / total_a)), largest_a + std::log(total_a),
          largest_b + std::log(total_b)};
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(softmax_divergence);

Divergence softmax_divergence(std::span<const float> reference, std::span<const float> measured) {
  return HWY_DYNAMIC_DISPATCH(softmax_divergence)(reference, measured);
}

}  // namespace octile
#endif
