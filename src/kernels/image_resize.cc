#include "kernels/image_resize.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <vector>

#include "kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/image_resize.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace octile::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

/// The weighted sum of `taps` rows that lie `stride` apart.
void blend_rows(const std::uint8_t* rows, std::size_t stride, const float* weights, std::size_t taps, float* out,
                std::size_t count) {
  const hn::ScalableTag<float> floats;
  const hn::Rebind<std::int32_t, decltype(floats)> integers;
  const hn::Rebind<std::uint8_t, decltype(floats)> bytes;
  std::size_t at = 0;
  for (; at + hn::Lanes(floats) <= count; at += hn::Lanes(floats)) {
    auto sum = hn::Zero(floats);
    for (std::size_t tap = 0; tap < taps; ++tap) {
      const auto pixels = hn::PromoteTo(integers, hn::LoadU(bytes, rows + tap * stride + at));
      sum = hn::MulAdd(hn::ConvertTo(floats, pixels), hn::Set(floats, weights[tap]), sum);
    }
    hn::StoreU(sum, floats, out + at);
  }
  for (; at < count; ++at) {
    out[at] = 0;
    for (std::size_t tap = 0; tap < taps; ++tap) out[at] += static_cast<float>(rows[tap * stride + at]) * weights[tap];
  }
}

/// Resizes a row. Each pixel is a vector of four, so it reads and writes up to three values past the end.
void blend_columns(const float* row, std::size_t channels, const std::size_t* firsts, const float* weights,
                   std::size_t taps, std::uint8_t* out, std::size_t count) {
  const hn::FixedTag<float, 4> floats;
  const hn::Rebind<std::uint8_t, decltype(floats)> bytes;
  for (std::size_t x = 0; x < count; ++x, weights += taps) {
    const float* first = row + (firsts[x] - firsts[0]) * channels;
    auto sum = hn::Zero(floats);
    for (std::size_t tap = 0; tap < taps; ++tap) {
      sum = hn::MulAdd(hn::LoadU(floats, first + tap * channels), hn::Set(floats, weights[tap]), sum);
    }
    hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(sum)), bytes, out + x * channels);
  }
}

}  // namespace octile::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace octile {
namespace {

constexpr std::size_t kOverrun = 3;

/// A triangle filter, with the same number of taps for every output.
struct Filter {
  explicit Filter(const ResizeAxis& axis) {
    const double step = axis.length / axis.wanted, reach = std::max(step, 1.0);
    const int count = std::min(static_cast<int>(std::ceil(2 * reach)), axis.available);
    taps = static_cast<std::size_t>(count);
    weights.reserve(taps * static_cast<std::size_t>(axis.wanted));
    for (int i = 0; i < axis.wanted; ++i) {
      const double centre = axis.start + (i + 0.5) * step - 0.5;
      const int first = std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, 0, axis.available - count);
      const auto weight = [&](int tap) { return std::max(1 - std::abs(first + tap - centre) / reach, 0.0); };
      double total = 0;
      for (int tap = 0; tap < count; ++tap) total += weight(tap);
      for (int tap = 0; tap < count; ++tap) weights.push_back(static_cast<float>(weight(tap) / total));
      firsts.push_back(static_cast<std::size_t>(first));
    }
  }

  std::size_t taps = 0;
  std::vector<std::size_t> firsts;
  std::vector<float> weights;
};

}  // namespace

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_columns);

void resize_image(std::span<const std::uint8_t> pixels, int channels, const ResizeAxis& rows, const ResizeAxis& columns,
                  std::span<std::uint8_t> out) {
  const Filter down(rows), across(columns);
  const auto depth = static_cast<std::size_t>(channels);
  const std::size_t stride = static_cast<std::size_t>(columns.available) * depth, width = across.firsts.size();
  const std::size_t needed = (across.firsts.back() + across.taps - across.firsts.front()) * depth;
  std::vector<float> blended(needed + kOverrun);
  std::vector<std::uint8_t> row(width * depth + kOverrun);
  for (std::size_t y = 0; y < down.firsts.size(); ++y) {
    const std::uint8_t* first = pixels.data() + down.firsts[y] * stride + across.firsts.front() * depth;
    HWY_DYNAMIC_DISPATCH(blend_rows)(first, stride, &down.weights[y * down.taps], down.taps, blended.data(), needed);
    HWY_DYNAMIC_DISPATCH(blend_columns)
    (blended.data(), depth, across.firsts.data(), across.weights.data(), across.taps, row.data(), width);
    std::copy_n(row.data(), width * depth, out.data() + y * width * depth);
  }
}

}  // namespace octile
#endif
