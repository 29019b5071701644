#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "octile/options.h"

namespace octile {

/// Along one axis, `length` pixels from `start`, out of `available`, become `wanted` pixels.
struct ResizeAxis {
  int available = 0;
  double start = 0, length = 0;
  int wanted = 0;
  bool mirrored = false;  ///< the result will be flipped. It matters to `nearest` alone, which is not symmetric
};

/// Writes the next row of an image, from the top.
using RowReader = std::function<void(std::uint8_t* row)>;

/// How far from its centre an output pixel reads, in source pixels, when `step` of them become one.
double filter_reach(ResizeFilter filter, double step);

/// The source rows that `resize_image` holds at a time.
int rows_held(ResizeFilter filter, const ResizeAxis& rows);

/// Pixels are interleaved, with 1 or 3 channels. Rows below the last one needed are not read.
void resize_image(const RowReader& next_row, int channels, ResizeFilter filter, const ResizeAxis& rows,
                  const ResizeAxis& columns, std::span<std::uint8_t> out);

}  // namespace octile
