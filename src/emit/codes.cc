#include "emit/codes.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"
#include "kernels/quantize.h"

namespace octile {
namespace {

/// Calls `visit(first, count, channel)` for each run of elements that have one scale.
template <typename Visit>
void for_each_run(const Tensor& tensor, const Quantizer& quantizer, Visit visit) {
  const std::size_t channels = quantizer.scales.size();
  if (quantizer.granularity == Granularity::tensor) return visit(0, tensor.size(), 0);
  const auto axis = static_cast<std::size_t>(quantizer.axis);
  if (axis >= tensor.shape().size() || static_cast<std::size_t>(tensor.shape()[axis]) != channels) {
    fail_input("{} scales do not fit axis {} of a weight of shape {}", channels, axis, shape_text(tensor.shape()));
  }
  const std::size_t run = element_count(std::span(tensor.shape()).subspan(axis + 1));
  for (std::size_t first = 0; first < tensor.size();) {
    for (std::size_t channel = 0; channel < channels; ++channel, first += run) visit(first, run, channel);
  }
}

Tensor nearest_int8(const Tensor& constant, std::span<const float> values, const Quantizer& quantizer) {
  Tensor codes = Tensor::allocate(DataType::int8, constant.shape());
  const std::span<std::int8_t> out = codes.writable<std::int8_t>();
  for_each_run(constant, quantizer, [&](std::size_t first, std::size_t count, std::size_t channel) {
    round_to_codes(values.subspan(first, count), out.subspan(first, count), quantizer.scales[channel],
                   quantizer.zero_points[channel], quantizer.lowest, quantizer.highest);
  });
  return codes;
}

Tensor nearest_at_once(const Tensor& constant, const Quantizer& quantizer) {
  std::vector<float> values = to_floats(constant);
  const bool columns =
      quantizer.granularity == Granularity::channel && quantizer.axis + 1 == std::ssize(constant.shape());
  if (quantizer.type == DataType::int8 && !columns) return nearest_int8(constant, values, quantizer);
  if (quantizer.type == DataType::int8 || quantizer.type == DataType::float8e4m3fn) {
    for_each_run(constant, quantizer, [&](std::size_t first, std::size_t count, std::size_t channel) {
      for (std::size_t i = first; i < first + count; ++i) values[i] /= quantizer.scales[channel];
    });
    if (quantizer.type != DataType::int8) return converted(Tensor::of(constant.shape(), values), quantizer.type);
    return nearest_int8(constant, values,
                        {.lowest = quantizer.lowest, .highest = quantizer.highest, .scales = {1}, .zero_points = {0}});
  }
  std::vector<std::int32_t> codes(values.size());
  for_each_run(constant, quantizer, [&](std::size_t first, std::size_t count, std::size_t channel) {
    for (std::size_t i = first; i < first + count; ++i) {
      const double code =
          std::nearbyint(static_cast<double>(values[i]) / quantizer.scales[channel]) + quantizer.zero_points[channel];
      codes[i] = static_cast<std::int32_t>(std::fmin(std::fmax(code, quantizer.lowest), quantizer.highest));
    }
  });
  return from_integers(quantizer.type, constant.shape(), codes);
}

}  // namespace

Tensor nearest_codes(const Tensor& constant, const Quantizer& quantizer) {
  // A large weight goes a slab at a time, so that it is never all in memory as floats.
  constexpr std::size_t kSlabElements = 1 << 18;
  const bool by_row = quantizer.granularity == Granularity::channel && quantizer.axis == 0;
  if (constant.size() <= kSlabElements || bits_of(quantizer.type) < 8 ||
      (by_row && std::ssize(quantizer.scales) != constant.shape()[0])) {
    return nearest_at_once(constant, quantizer);
  }
  Tensor codes = Tensor::allocate(quantizer.type, constant.shape());
  std::byte* out = codes.writable_bytes().data();
  const std::int64_t rows = constant.shape()[0];
  const auto step = std::max<std::int64_t>(1, static_cast<std::int64_t>(kSlabElements * rows / constant.size()));
  Quantizer part = quantizer;
  for (std::int64_t first = 0; first < rows; first += step) {
    const std::int64_t count = std::min(step, rows - first);
    if (by_row) {
      part.scales.assign(quantizer.scales.begin() + first, quantizer.scales.begin() + first + count);
      part.zero_points.assign(quantizer.zero_points.begin() + first, quantizer.zero_points.begin() + first + count);
    }
    const Tensor slab = nearest_at_once(constant.rows(first, count), part);
    out = std::ranges::copy(slab.bytes(), out).out;
  }
  release_mapped(constant);
  return codes;
}

std::vector<float> dequantized(const Tensor& codes, const Quantizer& quantizer) {
  std::vector<float> values = to_floats(codes);
  for_each_run(codes, quantizer, [&](std::size_t first, std::size_t count, std::size_t channel) {
    const auto zero_point = static_cast<float>(quantizer.zero_points[channel]);
    for (std::size_t i = first; i < first + count; ++i)
      values[i] = (values[i] - zero_point) * quantizer.scales[channel];
  });
  return values;
}

}  // namespace octile
