#include "kernels/moments.h"

#include <algorithm>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/moments.cc"
#include <hwy/foreach_target.h>
// foreach_target.h comes first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Floats = hn::ScalableTag<float>;
using Doubles = hn::ScalableTag<double>;
constexpr std::size_t kLanes = hn::MaxLanes(Floats());
constexpr std::size_t kHalf = kLanes / 2;

struct LaneMoments {
  hn::Vec<Floats> low, high;
  hn::Vec<Doubles> lower_sum, upper_sum, lower_squares, upper_squares;

  HWY_INLINE void add(hn::Vec<Floats> for_extremes, hn::Vec<Floats> for_sums) {
    low = hn::Min(low, for_extremes);
    high = hn::Max(high, for_extremes);
    const auto lower = hn::PromoteLowerTo(Doubles(), for_sums), upper = hn::PromoteUpperTo(Doubles(), for_sums);
    lower_sum = hn::Add(lower_sum, lower);
    upper_sum = hn::Add(upper_sum, upper);
    lower_squares = hn::MulAdd(lower, lower, lower_squares);
    upper_squares = hn::MulAdd(upper, upper, upper_squares);
  }
};

HWY_INLINE void add_run(const float* values, std::size_t count, const ChannelMoments& moments, std::size_t channel) {
  const Floats d;
  const auto zero = hn::Zero(Doubles());
  LaneMoments lanes{hn::Set(d, moments.lows[channel]), hn::Set(d, moments.highs[channel]), zero, zero, zero, zero};
  std::size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    const auto vector = hn::LoadU(d, values + i);
    lanes.add(vector, vector);
  }
  if (i < count) {
    const auto vector = hn::LoadN(d, values + i, count - i);
    lanes.add(hn::IfThenElse(hn::FirstN(d, count - i), vector, hn::Set(d, values[i])), vector);
  }
  moments.lows[channel] = hn::ReduceMin(d, lanes.low);
  moments.highs[channel] = hn::ReduceMax(d, lanes.high);
  moments.sums[channel] += hn::ReduceSum(Doubles(), hn::Add(lanes.lower_sum, lanes.upper_sum));
  moments.squares[channel] += hn::ReduceSum(Doubles(), hn::Add(lanes.lower_squares, lanes.upper_squares));
}

/// For channels that lie next to each other: each lane follows one channel down a few rows.
void add_rows(const float* values, std::size_t rows, const ChannelMoments& moments) {
  const Floats d;
  const Doubles wide;
  const std::size_t channels = moments.lows.size();
  std::size_t c = 0;
  for (; c + kLanes <= channels; c += kLanes) {
    float *low = &moments.lows[c], *high = &moments.highs[c];
    double *sum = &moments.sums[c], *squares = &moments.squares[c];
    LaneMoments lanes{hn::LoadU(d, low),        hn::LoadU(d, high),
                      hn::LoadU(wide, sum),     hn::LoadU(wide, sum + kHalf),
                      hn::LoadU(wide, squares), hn::LoadU(wide, squares + kHalf)};
    for (std::size_t row = 0; row < rows; ++row) {
      const auto vector = hn::LoadU(d, values + (row * channels) + c);
      lanes.add(vector, vector);
    }
    hn::StoreU(lanes.low, d, low);
    hn::StoreU(lanes.high, d, high);
    hn::StoreU(lanes.lower_sum, wide, sum);
    hn::StoreU(lanes.upper_sum, wide, sum + kHalf);
    hn::StoreU(lanes.lower_squares, wide, squares);
    hn::StoreU(lanes.upper_squares, wide, squares + kHalf);
  }
  for (std::size_t row = 0; row < rows; ++row) {
    for (std::size_t rest = c; rest < channels; ++rest) {
      const float value = values[(row * channels) + rest];
      moments.lows[rest] = std::min(moments.lows[rest], value);
      moments.highs[rest] = std::max(moments.highs[rest], value);
      moments.sums[rest] += value;
      moments.squares[rest] += static_cast<double>(value) * value;
    }
  }
}

}  // namespace

void add_channel_moments(std::span<const float> values, std::size_t inner_size, const ChannelMoments& moments) {
  const std::size_t channels = moments.lows.size();
  if (values.empty()) return;
  const std::size_t rounds = values.size() / inner_size / channels;
  if (inner_size == 1) {
    constexpr std::size_t kRows = 8;  // few enough streams for the prefetcher
    for (std::size_t row = 0; row < rounds; row += kRows) {
      add_rows(&values[row * channels], std::min(kRows, rounds - row), moments);
    }
    return;
  }
  for (std::size_t round = 0; round < rounds; ++round) {
    for (std::size_t c = 0; c < channels; ++c) {
      add_run(&values[((round * channels) + c) * inner_size], inner_size, moments, c);
    }
  }
}

void add_exactly(std::span<const double> terms, double unit, std::span<double> slices) {
  const Doubles d;
  const std::size_t count = terms.size();
  // Adding such a constant and taking it away again rounds to a multiple of the slice's unit.
  const double rounders[kSlices] = {unit * 0x1.8p116, unit * 0x1.8p84, unit * 0x1.8p52};
  for (std::size_t i = 0; i < count; i += kHalf) {
    auto rest = hn::LoadN(d, &terms[i], count - i);
    for (std::size_t slice = 0; slice < kSlices; ++slice) {
      const auto rounder = hn::Set(d, rounders[slice]);
      const auto part = hn::Sub(hn::Add(rest, rounder), rounder);
      rest = hn::Sub(rest, part);
      double* total = &slices[(slice * count) + i];
      hn::StoreN(hn::Add(hn::LoadN(d, total, count - i), part), d, total, count - i);
    }
  }
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {

HWY_EXPORT(add_channel_moments);
HWY_EXPORT(add_exactly);

void add_channel_moments(std::span<const float> values, std::size_t inner_size, const ChannelMoments& moments) {
  HWY_DYNAMIC_DISPATCH(add_channel_moments)(values, inner_size, moments);
}

void add_exactly(std::span<const double> terms, double unit, std::span<double> slices) {
  HWY_DYNAMIC_DISPATCH(add_exactly)(terms, unit, slices);
}

}  // namespace octile
#endif
