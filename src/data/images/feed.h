#pragma once

// Carries out a Preprocessing on the host.

#include <string>

#include "data/bytes.h"
#include "data/images/preprocessing.h"
#include "octile/tensor.h"

namespace octile {

/// The model's input for one encoded image. Errors give the cause without the file's name.
Tensor feed_from_image_file(Bytes file, const Preprocessing& preprocessing);

/// Whether the first axis of an array of pixels counts images.
bool is_image_batch(const Shape& shape);
/// The model's input for uint8 RGB, RGBA or grey pixels: one image or a batch, with channels first or last.
Tensor feed_from_pixels(const Tensor& pixels, const Preprocessing& preprocessing, const std::string& subject);

}  // namespace octile
