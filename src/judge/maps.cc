#include "judge/maps.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {

std::optional<MapAxes> map_axes(const Clues& clues, std::size_t output) {
  const Shape& shape = clues.shape(output);
  if (shape.size() != 3 && shape.size() != 4) return std::nullopt;
  const ImageSize image = clues.inputs.image_size(clues.samples.front());
  const auto proportionate = [&](MapAxes axes) {
    const ImageSize size = axes.size(shape);
    if (image.height == 0 || shape[0] != clues.batch() || std::min(size.height, size.width) < 4) return false;
    return std::abs(1.0 * size.height / image.height * image.width / size.width - 1) < 0.1;
  };
  if (shape.size() == 3) return clues.asked || proportionate({}) ? std::optional(MapAxes{}) : std::nullopt;
  const MapAxes planar{1, 2}, interleaved{3, 1};
  if (proportionate(planar)) return planar;
  if (proportionate(interleaved)) return interleaved;
  if (!clues.asked) return std::nullopt;
  return shape[3] < std::min(shape[1], shape[2]) ? interleaved : planar;
}

Extent extent_of(std::span<const float> values) {
  std::optional<Extent> extent;
  for (const float value : values) {
    if (!std::isfinite(value)) continue;
    extent = extent ? Extent{std::min(extent->low, value), std::max(extent->high, value)} : Extent{value, value};
  }
  return extent.value_or(Extent{});
}

Tensor to_picture(const Tensor& batch, MapAxes axes, Extent extent) {
  const auto [height, width] = axes.size(batch.shape());
  const std::int64_t pixels = std::int64_t{height} * width, channels = axes.channels(batch.shape());
  if (batch.size() == 0) return {};
  const std::int64_t shown = channels >= 3 ? 3 : 1;
  Tensor picture = Tensor::allocate(DataType::uint8, {height, width, shown});
  const float* from = batch.values<float>().data();
  std::uint8_t* to = picture.writable<std::uint8_t>().data();
  const float gain = extent.high > extent.low ? 255 / (extent.high - extent.low) : 0;
  for (std::int64_t i = 0; i < pixels; ++i) {
    for (std::int64_t c = 0; c < shown; ++c) {
      const float level = (from[axes.channel == 3 ? i * channels + c : c * pixels + i] - extent.low) * gain;
      *to++ = static_cast<std::uint8_t>(level > 0 ? std::lround(std::min(level, 255.0F)) : 0);
    }
  }
  return picture;
}

}  // namespace octile::judging
