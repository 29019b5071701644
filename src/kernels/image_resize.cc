#include "kernels/image_resize.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>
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

HWY_EXPORT(blend_rows);
HWY_EXPORT(blend_columns);

namespace {

constexpr std::size_t kOverrun = 3;

int tap_count(ResizeFilter filter, const ResizeAxis& axis) {
  if (filter == ResizeFilter::nearest) return 1;
  return std::min(static_cast<int>(std::ceil(2 * filter_reach(filter, axis.length / axis.wanted))), axis.available);
}

/// At a distance from the centre, as a share of the reach. The cubic is Keys's, with a = -0.5.
double filter_weight(ResizeFilter filter, double distance) {
  if (filter != ResizeFilter::bicubic) return std::max(1 - distance, 0.0);
  const double x = 2 * distance;
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

/// The pixel under the output's first corner. The arithmetic is OpenCV's, so that ties fall the same way.
int nearest_source(const ResizeAxis& axis, int output) {
  const auto exact = [](double value) {
    return std::abs(value - std::round(value)) < 1e-6 ? std::round(value) : value;
  };
  const double step = 1 / (axis.wanted / exact(axis.length));
  const double start = exact(axis.mirrored ? axis.available - axis.start - axis.length : axis.start);
  const int turn = axis.mirrored ? axis.wanted - 1 - output : output;
  const int source = std::clamp(static_cast<int>(std::floor(start + turn * step)), 0, axis.available - 1);
  return axis.mirrored ? axis.available - 1 - source : source;
}

/// The weights for one axis, with the same number of taps for every output.
struct Filter {
  Filter(ResizeFilter filter, const ResizeAxis& axis) {
    const double step = axis.length / axis.wanted, reach = filter_reach(filter, step);
    const int count = tap_count(filter, axis);
    taps = static_cast<std::size_t>(count);
    weights.reserve(taps * static_cast<std::size_t>(axis.wanted));
    for (int i = 0; i < axis.wanted; ++i) {
      if (filter == ResizeFilter::nearest) {
        weights.push_back(1);
        firsts.push_back(static_cast<std::size_t>(nearest_source(axis, i)));
        continue;
      }
      const double centre = axis.start + (i + 0.5) * step - 0.5;
      const int first = std::clamp(static_cast<int>(std::floor(centre - reach)) + 1, 0, axis.available - count);
      const auto weight = [&](int tap) { return filter_weight(filter, std::abs(first + tap - centre) / reach); };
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

/// The last few rows read, one after another in memory.
class RecentRows {
 public:
  RecentRows(const RowReader& next_row, std::size_t stride, std::size_t capacity)
      : next_row_(next_row), stride_(stride), capacity_(capacity), rows_(stride * capacity) {}

  /// `first` never falls from one call to the next.
  const std::uint8_t* from(std::size_t first, std::size_t count) {
    if (first + count > top_ + capacity_) {
      if (read_ > first) std::memmove(rows_.data(), place_of(first), (read_ - first) * stride_);
      top_ = first;
    }
    for (; read_ < first + count; ++read_) next_row_(place_of(std::max(read_, top_)));
    return place_of(first);
  }

 private:
  std::uint8_t* place_of(std::size_t row) { return &rows_[(row - top_) * stride_]; }

  const RowReader& next_row_;
  std::size_t stride_, capacity_, top_ = 0, read_ = 0;
  std::vector<std::uint8_t> rows_;
};

/// Makes one output row from some source rows: first down, then across.
class RowBlender {
 public:
  RowBlender(ResizeFilter filter, const ResizeAxis& columns, int channels)
      : across_(filter, columns),
        depth_(static_cast<std::size_t>(channels)),
        stride_(static_cast<std::size_t>(columns.available) * depth_),
        blended_((across_.firsts.back() + across_.taps - across_.firsts.front()) * depth_ + kOverrun),
        row_(across_.firsts.size() * depth_ + kOverrun) {}

  std::size_t source_bytes() const { return stride_; }
  std::size_t output_bytes() const { return row_.size() - kOverrun; }

  void blend(const std::uint8_t* rows, const float* weights, std::size_t taps, std::uint8_t* out) {
    HWY_DYNAMIC_DISPATCH(blend_rows)
    (rows + across_.firsts.front() * depth_, stride_, weights, taps, blended_.data(), blended_.size() - kOverrun);
    HWY_DYNAMIC_DISPATCH(blend_columns)
    (blended_.data(), depth_, across_.firsts.data(), across_.weights.data(), across_.taps, row_.data(),
     across_.firsts.size());
    std::copy_n(row_.data(), output_bytes(), out);
  }

 private:
  Filter across_;
  std::size_t depth_, stride_;
  std::vector<float> blended_;
  std::vector<std::uint8_t> row_;
};

void resize_down(const RowReader& next_row, ResizeFilter filter, const ResizeAxis& rows, RowBlender blender,
                 std::span<std::uint8_t> out) {
  const Filter down(filter, rows);
  RecentRows recent(next_row, blender.source_bytes(), static_cast<std::size_t>(rows_held(filter, rows)));
  for (std::size_t y = 0; y < down.firsts.size(); ++y) {
    blender.blend(recent.from(down.firsts[y], down.taps), &down.weights[y * down.taps], down.taps,
                  &out[y * blender.output_bytes()]);
  }
}

}  // namespace

double filter_reach(ResizeFilter filter, double step) {
  if (filter == ResizeFilter::bilinear) return std::max(step, 1.0);
  return filter == ResizeFilter::bicubic ? 2 * std::max(step, 1.0) : 1;
}

int rows_held(ResizeFilter filter, const ResizeAxis& rows) {
  constexpr int kSpareRows = 8;  // so that rows are seldom moved
  return std::min(2 * tap_count(filter, rows) + kSpareRows, rows.available);
}

void resize_image(const RowReader& next_row, int channels, ResizeFilter filter, const ResizeAxis& rows,
                  const ResizeAxis& columns, std::span<std::uint8_t> out) {
  RowBlender across(filter, columns, channels);
  if (filter != ResizeFilter::bicubic) return resize_down(next_row, filter, rows, std::move(across), out);
  // A cubic overshoots, so the order matters: Pillow resizes across, clips to 8 bits, and then resizes down.
  std::vector<std::uint8_t> source(across.source_bytes());
  const RowReader next_narrow_row = [&](std::uint8_t* row) {
    constexpr float kWhole = 1;
    next_row(source.data());
    across.blend(source.data(), &kWhole, 1, row);
  };
  const ResizeAxis unchanged{columns.wanted, 0, 1.0 * columns.wanted, columns.wanted};
  resize_down(next_narrow_row, filter, rows, {ResizeFilter::nearest, unchanged, channels}, out);
}

}  // namespace octile
#endif
