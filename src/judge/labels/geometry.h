#pragma once

#include <optional>

#include "data/images/preprocessing.h"
#include "judge/detect/boxes.h"
#include "judge/labels/labels.h"

namespace octile::judging {

/// Undoes the resizing, cropping or padding of images.
class ImageGeometry {
 public:
  explicit ImageGeometry(const MetricSetup& setup) : model_(setup.model), options_(setup.options) {}

  /// Where the sides of a sample's whole image lie, in shares of the model's input. A ready array fills the input.
  Box extent_in_input(const Subject& subject);
  /// Null for a ready array.
  const Preprocessing* preprocessing(const Subject& subject);

 private:
  const Graph& model_;
  const Options& options_;
  std::optional<Preprocessing> preprocessing_;
};

/// Whether two sizes have the same proportions, as nearly as whole pixels allow.
bool same_proportions(ImageSize a, ImageSize b);

}  // namespace octile::judging
