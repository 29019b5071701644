// Reads the form of an image input from a model, and places an image in it.

#include <algorithm>
#include <cmath>

#include "data/images/preprocessing.h"
#include "data/limits.h"

namespace octile {
namespace {

bool is_channel_count(const Dimension& dimension) { return dimension.size == 1 || dimension.size == 3; }

int side_of(const Dimension& dimension) {
  return dimension.known() ? static_cast<int>(std::min<std::int64_t>(dimension.size, kMostImageSide + 1)) : 0;
}

/// Where the shape leaves the channels open, the first operator tells.
void read_channels_from_readers(const Graph& model, ImageInput& image) {
  for (const Use& use : model.value(model.find_value(image.name)).uses()) {
    const Node& node = model.node(use.node);
    if (node.is("Transpose") && node.get<Shape>("perm") == Shape{0, 3, 1, 2}) image.layout = Layout::nhwc;
    const Tensor* weight = node.is("Conv") ? model.constant(node.input(1)) : nullptr;
    if (weight == nullptr || weight->shape().size() != 4) continue;
    image.channels = static_cast<int>(weight->shape()[1] * node.integer("group", 1));
  }
}

/// Half of `spare`, with ties to even, which is how torchvision centres a crop.
int centred(int spare) { return static_cast<int>(std::nearbyint(spare / 2.0)); }

ImagePlacement cropped(ImageSize image, ImageSize target, int shorter_side) {
  const double factor =
      std::max({static_cast<double>(shorter_side) / std::min(image.height, image.width),
                static_cast<double>(target.height) / image.height, static_cast<double>(target.width) / image.width});
  const auto resized = [&](int side, int least) {
    constexpr double kRoundingSlack = 1e-6, kMostSide = 1 << 30;
    return std::max(static_cast<int>(std::min(side * factor + kRoundingSlack, kMostSide)), least);
  };
  const ImageSize size{resized(image.height, target.height), resized(image.width, target.width)};
  return {.resized = size,
          .visible = target,
          .crop_top = centred(size.height - target.height),
          .crop_left = centred(size.width - target.width)};
}

ImagePlacement letterboxed(ImageSize image, ImageSize target, bool top_left) {
  const double factor =
      std::min(static_cast<double>(target.height) / image.height, static_cast<double>(target.width) / image.width);
  const auto resized = [&](int side, int most) {
    return std::clamp(static_cast<int>(top_left ? side * factor : std::nearbyint(side * factor)), 1, most);
  };
  const ImageSize size{resized(image.height, target.height), resized(image.width, target.width)};
  if (top_left) return {.resized = size, .visible = size};
  return {.resized = size,
          .visible = size,
          .pad_top = (target.height - size.height) / 2,
          .pad_left = (target.width - size.width) / 2};
}

}  // namespace

ImagePlacement place_image(ImageSize image, const Preprocessing& preprocessing) {
  const ImageSize target = preprocessing.input.size;
  if (preprocessing.fit == Fit::crop) return cropped(image, target, preprocessing.shorter_side);
  if (preprocessing.fit == Fit::letterbox) return letterboxed(image, target, preprocessing.top_left);
  return {.resized = target, .visible = target};
}

std::optional<ImageInput> as_image_input(const Graph& model, const FedInput& input) {
  const Dimensions shape = input.shape.value_or(Dimensions(4));
  if (shape.size() != 3 && shape.size() != 4) return std::nullopt;
  ImageInput image{.name = input.name, .type = input.type, .has_batch_axis = shape.size() == 4};
  const auto axes = std::span(shape).last(3);
  if (is_channel_count(axes[2]) && axes[2].size > (is_channel_count(axes[0]) ? axes[0].size : 0)) {
    image.layout = Layout::nhwc;
    image.channels = static_cast<int>(axes[2].size);
  } else if (is_channel_count(axes[0])) {
    image.channels = static_cast<int>(axes[0].size);
  } else {
    read_channels_from_readers(model, image);
    const bool open = !axes[image.layout == Layout::nchw ? 0 : 2].known();
    if (!image.has_batch_axis || !open || (image.channels != 1 && image.channels != 3)) return std::nullopt;
  }
  const std::size_t first = image.layout == Layout::nchw ? 1 : 0;
  image.size = {side_of(axes[first]), side_of(axes[first + 1])};
  return image;
}

}  // namespace octile
