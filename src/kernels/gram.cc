#include "kernels/gram.h"

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/gram.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Pairs = hn::ScalableTag<std::int32_t>;
using Codes = hn::ScalableTag<std::int16_t>;
constexpr std::size_t kLanes = hn::MaxLanes(Floats());

constexpr std::int64_t kLargestCode = 4095;
static_assert(kLargestCode * kLargestCode * kMostGramRows < (std::int64_t{1} << 31));

/// One tile of the product, held in registers. It starts at these columns of a and b.
template <std::size_t kRows, std::size_t kVectors>
HWY_NOINLINE void add_tile(float* c, const CodedPanel& a, std::size_t top, const CodedPanel& b, std::size_t left) {
  const Floats real;
  const Pairs d;
  const std::size_t stride = b.columns, a_stride = a.columns;
  c += (top * stride) + left;
  // Arm keeps half of each sum in a second register.
  hn::Vec<Pairs> sums[kRows * kVectors], halves[kRows * kVectors];
  HWY_UNROLL(12)
  for (std::size_t i = 0; i < kRows * kVectors; ++i) {
    sums[i] = halves[i] = hn::Zero(d);
    if (i % kVectors * kLanes % kPadding == 0) hwy::Prefetch(c + (i / kVectors * stride) + (i % kVectors * kLanes));
  }
  const std::int32_t *from_a = a.pairs + top, *from_b = b.pairs + left;
  // Unrolled, or GCC copies every sum to another register in each round.
  HWY_UNROLL(4)
  for (std::size_t k = b.depth; k > 0; --k, from_a += a_stride, from_b += stride) {
    hn::Vec<Codes> right[kVectors];
    HWY_UNROLL(2)
    for (std::size_t v = 0; v < kVectors; ++v) right[v] = hn::BitCast(Codes(), hn::Load(d, from_b + (v * kLanes)));
    HWY_UNROLL(6)
    for (std::size_t row = 0; row < kRows; ++row) {
      const auto pair = hn::BitCast(Codes(), hn::Set(d, from_a[row]));
      HWY_UNROLL(2)
      for (std::size_t v = 0; v < kVectors; ++v) {
        const std::size_t i = (row * kVectors) + v;
        sums[i] = hn::ReorderWidenMulAccumulate(d, pair, right[v], sums[i], halves[i]);
      }
    }
  }
  HWY_UNROLL(12)
  for (std::size_t i = 0; i < kRows * kVectors; ++i) {
    const std::size_t row = i / kVectors, column = i % kVectors * kLanes;
    const auto scale = hn::Mul(hn::Set(real, a.scales[top + row]), hn::Load(real, b.scales + left + column));
    const auto sum = hn::ConvertTo(real, hn::RearrangeToOddPlusEven(sums[i], halves[i]));
    float* target = c + (row * stride) + column;
    hn::StoreU(hn::MulAdd(scale, sum, hn::LoadU(real, target)), real, target);
  }
}

template <std::size_t kVectors>
void add_strip(float* c, const CodedPanel& a, std::size_t rows, const CodedPanel& b, std::size_t left) {
  std::size_t row = 0;
  for (; row + 4 <= rows; row += 4) add_tile<4, kVectors>(c, a, row, b, left);
  for (; row < rows; ++row) add_tile<1, kVectors>(c, a, row, b, left);
}

}  // namespace

void encode_centred(const float* panel, std::size_t rows, std::size_t columns, const float* origins, float* sums,
                    CodedPanel& coded) {
  const Floats real;
  const Pairs d;
  coded.depth = (rows + 1) / 2;
  coded.columns = columns;
  const auto largest = hn::Set(real, static_cast<float>(kLargestCode));
  for (std::size_t column = 0; column < columns; column += kLanes) {
    const auto origin = hn::LoadU(real, origins + column);
    const auto centred = [&](std::size_t row)
                             HWY_ATTR { return hn::Sub(hn::LoadU(real, panel + (row * columns) + column), origin); };
    auto sum = hn::Zero(real), reach = hn::Set(real, 1e-30F);
    for (std::size_t row = 0; row < rows; ++row) {
      sum = hn::Add(sum, centred(row));
      reach = hn::Max(reach, hn::Abs(centred(row)));
    }
    hn::StoreU(sum, real, sums + column);
    const auto finite = hn::IsFinite(sum);
    hn::Store(hn::IfThenElse(finite, hn::Div(reach, largest), hn::NaN(real)), real, coded.scales + column);
    const auto inverse = hn::Div(largest, reach);
    const auto code = [&](std::size_t row) HWY_ATTR {
      return row < rows ? hn::NearestInt(hn::IfThenElseZero(finite, hn::Mul(centred(row), inverse))) : hn::Zero(d);
    };
    for (std::size_t pair = 0; pair < coded.depth; ++pair) {
      hn::Store(hn::OrAnd(hn::ShiftLeft<16>(code((2 * pair) + 1)), code(2 * pair), hn::Set(d, 0xffff)), d,
                coded.pairs + (pair * columns) + column);
    }
  }
}

void add_gram(float* c, const CodedPanel& a, std::size_t rows, const CodedPanel& b) {
  std::size_t left = 0;
  for (; left + (2 * kLanes) <= b.columns; left += 2 * kLanes) add_strip<2>(c, a, rows, b, left);
  if (left < b.columns) add_strip<1>(c, a, rows, b, left);
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(encode_centred);
HWY_EXPORT(add_gram);

void encode_centred(const float* panel, std::size_t rows, std::size_t columns, const float* origins, float* sums,
                    CodedPanel& coded) {
  HWY_DYNAMIC_DISPATCH(encode_centred)(panel, rows, columns, origins, sums, coded);
}

void add_gram(float* c, const CodedPanel& a, std::size_t rows, const CodedPanel& b) {
  HWY_DYNAMIC_DISPATCH(add_gram)(c, a, rows, b);
}

}  // namespace octile
#endif
