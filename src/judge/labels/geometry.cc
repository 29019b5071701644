#include "judge/labels/geometry.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"

namespace octile::judging {

const Preprocessing* ImageGeometry::preprocessing(const Subject& subject) {
  const bool ready = subject.origin.image.height == 0;
  if (ready && image_flags_given(options_).empty()) return nullptr;
  if (!preprocessing_) preprocessing_ = host_preprocessing(model_, options_);
  if (ready && preprocessing_->fit != Fit::stretch)
    fail_input("--labels cannot be placed on arrays of pixels that are cropped or padded. Give the images as files");
  return &*preprocessing_;
}

Box ImageGeometry::extent_in_input(const Subject& subject) {
  const Preprocessing* steps = preprocessing(subject);
  if (steps == nullptr || steps->fit == Fit::stretch) return {0, 0, 1, 1};
  const ImagePlacement placed = place_image(subject.origin.image, *steps);
  const double left = placed.pad_left - placed.crop_left, top = placed.pad_top - placed.crop_top;
  const auto [height, width] = steps->input.size;
  return {left / width, top / height, (left + placed.resized.width) / width, (top + placed.resized.height) / height};
}

bool same_proportions(ImageSize a, ImageSize b) {
  const double slack = 0.01 + 2.0 / std::max(std::min({a.height, a.width, b.height, b.width}), 1);
  return std::abs(1.0 * a.height * b.width / (1.0 * a.width * b.height) - 1) <= slack;
}

}  // namespace octile::judging
