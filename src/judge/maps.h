#pragma once

// Tensors that are laid out over an image.

#include <optional>
#include <span>

#include "judge/clues.h"

namespace octile::judging {

/// Where the axes of such a tensor are. The batch is the first.
struct MapAxes {
  int channel = -1;  ///< none for [batch, height, width]
  int height = 1;    ///< the width follows it

  std::int64_t channels(const Shape& shape) const { return channel < 0 ? 1 : shape[channel]; }
  ImageSize size(const Shape& shape) const {
    return {static_cast<int>(shape[height]), static_cast<int>(shape[height + 1])};
  }
};

/// The axes under which an output has the proportions of the model's image. When the user named the task, any output of
/// rank 3 or 4 has some.
std::optional<MapAxes> map_axes(const Clues& clues, std::size_t output);

struct Extent {
  float low = 0, high = 0;
};

/// Of the finite values.
Extent extent_of(std::span<const float> values);

/// The first image of a float32 batch as uint8 [height, width, 1 or 3], with `extent` spread from black to white.
Tensor to_picture(const Tensor& batch, MapAxes axes, Extent extent);

}  // namespace octile::judging
