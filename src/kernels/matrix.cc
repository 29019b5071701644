#include "kernels/matrix.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/matrix.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

#include "kernels/spacing-inl.h"

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;
constexpr std::size_t kLanes = hn::MaxLanes(Floats());

/// Six rows of this many vectors fill three quarters of the registers: 32 on AVX-512 and NEON, otherwise 16.
constexpr std::size_t kWidest = kLanes == 16 || HWY_ARCH_ARM_A64 ? 4 : 2;

/// One tile of the product, held in registers. `stride` is that of c and b.
template <std::size_t kRows, std::size_t kVectors>
HWY_NOINLINE void multiply_tile(float* c, float sign, Factor a, const float* b, std::size_t stride, std::size_t depth) {
  const Floats d;
  Vector sums[kRows * kVectors];
  HWY_UNROLL(24)
  for (std::size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i] = hn::Zero(d);
    if (i % kVectors * kLanes % kPadding == 0) hwy::Prefetch(c + (i / kVectors * stride) + (i % kVectors * kLanes));
  }
  for (std::size_t k = 0; k < depth; ++k, a.data += a.depth_stride, b += stride) {
    Vector right[kVectors];
    HWY_UNROLL(4)
    for (std::size_t v = 0; v < kVectors; ++v) right[v] = hn::LoadU(d, b + (v * kLanes));
    HWY_UNROLL(6)
    for (std::size_t row = 0; row < kRows; ++row) {
      const Vector left = hn::Set(d, a.data[row * a.row_stride]);
      HWY_UNROLL(4)
      for (std::size_t v = 0; v < kVectors; ++v) {
        sums[(row * kVectors) + v] = hn::MulAdd(left, right[v], sums[(row * kVectors) + v]);
      }
    }
  }
  HWY_UNROLL(24)
  for (std::size_t i = 0; i < kRows * kVectors; ++i) {
    float* target = c + (i / kVectors * stride) + (i % kVectors * kLanes);
    hn::StoreU(hn::MulAdd(hn::Set(d, sign), sums[i], hn::LoadU(d, target)), d, target);
  }
}

template <std::size_t kVectors>
void multiply_strip(float* c, float sign, const Factor& a, const float* b, ProductSize size) {
  const auto from = [&](std::size_t row) {
    return Factor{a.data + (row * a.row_stride), a.row_stride, a.depth_stride};
  };
  const std::size_t stride = size.columns;
  std::size_t row = 0;
  for (; row + 6 <= size.rows && row + 8 != size.rows; row += 6) {
    multiply_tile<6, kVectors>(c + (row * stride), sign, from(row), b, stride, size.depth);
  }
  for (; row + 4 <= size.rows; row += 4) {
    multiply_tile<4, kVectors>(c + (row * stride), sign, from(row), b, stride, size.depth);
  }
  for (; row < size.rows; ++row) multiply_tile<1, kVectors>(c + (row * stride), sign, from(row), b, stride, size.depth);
}

}  // namespace

void multiply_add(float* c, float sign, const Factor& a, const float* b, ProductSize size) {
  if (size.depth == 0) return;
  std::size_t column = 0;
  for (; column + (kWidest * kLanes) <= size.columns; column += kWidest * kLanes) {
    multiply_strip<kWidest>(c + column, sign, a, b + column, size);
  }
  if constexpr (kWidest * kLanes > kPadding) {
    if (column + (2 * kLanes) <= size.columns) {
      multiply_strip<2>(c + column, sign, a, b + column, size);
      column += 2 * kLanes;
    }
    if (column < size.columns) multiply_strip<1>(c + column, sign, a, b + column, size);
  }
}

void round_step(const RoundingStep& step, std::size_t outputs) {
  const Floats d;
  const Vector pivot = hn::Set(d, step.pivot), inverse = hn::Set(d, 1 / step.pivot);
  for (std::size_t i = 0; i < outputs; i += kLanes) {
    const Vector weight = hn::LoadU(d, step.weights + i), scale = hn::LoadU(d, step.scales + i);
    const Vector wanted = hn::MulAdd(hn::LoadU(d, step.carried + i), inverse, weight);
    const Vector ratio = hn::Div(wanted, scale);
    const Vector code = nearest_code(hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(ratio), ratio),
                                               hn::LoadU(d, step.least + i), hn::LoadU(d, step.most + i)),
                                     step.codes);
    const Vector rounded = hn::Mul(code, scale), error = hn::Sub(weight, rounded);
    const auto sound = hn::IsFinite(error);  // an infinite weight must not spoil the rest of its row
    const Vector residual = hn::IfThenElseZero(sound, hn::Mul(pivot, hn::Sub(wanted, rounded)));
    hn::StoreU(hn::IfThenElseZero(sound, error), d, step.weights + i);
    hn::StoreU(code, d, step.carried + i);
    hn::StoreU(hn::MulAdd(residual, residual, hn::LoadU(d, step.residuals + i)), d, step.residuals + i);
  }
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(multiply_add);
HWY_EXPORT(round_step);

void multiply_add(float* c, float sign, const Factor& a, const float* b, ProductSize size) {
  HWY_DYNAMIC_DISPATCH(multiply_add)(c, sign, a, b, size);
}

void round_step(const RoundingStep& step, std::size_t outputs) { HWY_DYNAMIC_DISPATCH(round_step)(step, outputs); }

}  // namespace octile
#endif
