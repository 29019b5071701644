#pragma once

#include <cstdint>
#include <span>

namespace octile {

/// Along one axis, `length` pixels from `start`, out of `available`, become `wanted` pixels.
struct ResizeAxis {
  int available = 0;
  double start = 0, length = 0;
  int wanted = 0;
};

/// Bilinear, with a filter that widens as the image shrinks, so that every pixel counts. Pixels are interleaved, with
/// 1 or 3 channels.
void resize_image(std::span<const std::uint8_t> pixels, int channels, const ResizeAxis& rows, const ResizeAxis& columns,
                  std::span<std::uint8_t> out);

}  // namespace octile
