// Highway includes this once for each instruction set, so its guard toggles.
#if defined(OCTILE_KERNELS_SPACING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OCTILE_KERNELS_SPACING_INL_H
#undef OCTILE_KERNELS_SPACING_INL_H
#else
#define OCTILE_KERNELS_SPACING_INL_H
#endif

#include <hwy/highway.h>

#include "kernels/spacing.h"

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {

/// Ties go to the even code.
template <typename Vector>
HWY_INLINE Vector nearest_code(Vector value, Spacing codes) {
  namespace hn = hwy::HWY_NAMESPACE;
  if (codes.fraction_bits == kFloatFractionBits) return hn::Round(value);
  const hn::DFromV<Vector> d;
  const Vector leading_one = hn::And(value, hn::Inf(d));
  const Vector step = hn::Max(hn::Mul(leading_one, hn::Set(d, 1.0F / static_cast<float>(1 << codes.fraction_bits))),
                              hn::Set(d, codes.least_step));
  return hn::Mul(hn::Round(hn::Div(value, step)), step);
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
