// nncase's preprocessing, forwards and backwards.

#include <algorithm>
#include <cmath>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"

namespace octile {
namespace {

using kendryte::Box;
using kendryte::image_size_of;

/// A batch of float images in either layout.
class Images {
 public:
  Images(const Tensor& tensor, Layout layout, bool half_pixel)
      : layout_(layout),
        centre_(half_pixel ? 0.5 : 0),
        size_(image_size_of(tensor.shape(), layout)),
        values_(to_floats(tensor)) {
    count_ = static_cast<int>(tensor.shape()[0]);
    channels_ = static_cast<int>(tensor.shape()[layout == Layout::nchw ? 1 : 3]);
  }

  /// As many images, of another size and layout, from `pixel(image, channel, y, x)`.
  template <typename Pixel>
  Tensor map(ImageSize size, Layout layout, Pixel pixel) const {
    Tensor result =
        Tensor::allocate(DataType::float32, layout == Layout::nchw ? Shape{count_, channels_, size.height, size.width}
                                                                   : Shape{count_, size.height, size.width, channels_});
    const std::span<float> out = result.writable<float>();
    for (int plane = 0; plane < count_ * channels_; ++plane) {
      const int image = plane / channels_, channel = plane % channels_;
      for (int y = 0; y < size.height; ++y) {
        for (int x = 0; x < size.width; ++x)
          out[index(layout, size, image, channel, y, x)] = pixel(image, channel, y, x);
      }
    }
    return result;
  }

  /// Pixel (y, x) of the part `from`, resized bilinearly to `to`.
  float sample(int image, int channel, const Box& from, ImageSize to, int y, int x) const {
    const auto place = [&](int at, int source, int target) {
      return std::clamp((at + centre_) * source / target - centre_, 0.0, source - 1.0);
    };
    const double row = place(y, from.size.height, to.height), column = place(x, from.size.width, to.width);
    const auto at = [&](double v, double u) -> double {
      return values_[index(layout_, size_, image, channel, from.top + static_cast<int>(v),
                           from.left + static_cast<int>(u))];
    };
    const auto along = [&](double v) {
      return std::lerp(at(v, std::floor(column)), at(v, std::ceil(column)), column - std::floor(column));
    };
    return static_cast<float>(std::lerp(along(std::floor(row)), along(std::ceil(row)), row - std::floor(row)));
  }

  ImageSize size() const { return size_; }
  int channels() const { return channels_; }

 private:
  std::size_t index(Layout layout, ImageSize size, std::int64_t image, int channel, int y, int x) const {
    return static_cast<std::size_t>(layout == Layout::nchw
                                        ? ((image * channels_ + channel) * size.height + y) * size.width + x
                                        : ((image * size.height + y) * size.width + x) * channels_ + channel);
  }

  Layout layout_;
  double centre_;
  ImageSize size_;
  int count_ = 0, channels_ = 0;
  std::vector<float> values_;
};

float unit_of(const NncasePreprocess& preprocess) {
  return preprocess.type == DataType::uint8 ? preprocess.top / 255 : 1.0F;
}

int swapped(const NncasePreprocess& preprocess, const Images& images, int channel) {
  if (std::ssize(preprocess.mean) != images.channels() || std::ssize(preprocess.std) != images.channels()) {
    fail_input("mean and std need one value for each of the image's {} channels", images.channels());
  }
  return preprocess.swap_rb ? images.channels() - 1 - channel : channel;
}

}  // namespace

Box kendryte::letterbox(ImageSize inner, ImageSize outer) {
  const double ratio = std::min(1.0 * outer.height / inner.height, 1.0 * outer.width / inner.width);
  const auto scaled = [&](int side) { return std::max(1, static_cast<int>(std::lround(side * ratio))); };
  const ImageSize size{scaled(inner.height), scaled(inner.width)};
  return {(outer.height - size.height) / 2, (outer.width - size.width) / 2, size};
}

ImageSize kendryte::image_size_of(const Shape& shape, Layout layout) {
  if (shape.size() != 4 || element_count(shape) == 0) fail_input("{} is not a batch of images", shape_text(shape));
  const std::size_t first = layout == Layout::nchw ? 2 : 1;
  return {static_cast<int>(shape[first]), static_cast<int>(shape[first + 1])};
}

Tensor apply_nncase_preprocess(const NncasePreprocess& preprocess, const Tensor& pixels, ImageSize size,
                               Layout layout) {
  const Images images(pixels, preprocess.layout, preprocess.half_pixel);
  const Box whole{.size = images.size()}, box = kendryte::letterbox(images.size(), size);
  return images.map(size, layout, [&](int image, int channel, int y, int x) {
    const int source = swapped(preprocess, images, channel), row = y - box.top, column = x - box.left;
    const bool inside = row >= 0 && row < box.size.height && column >= 0 && column < box.size.width;
    const float value =
        inside ? images.sample(image, source, whole, box.size, row, column) * unit_of(preprocess) : preprocess.pad;
    const auto at = static_cast<std::size_t>(channel);
    return (value - preprocess.mean[at]) / preprocess.std[at];
  });
}

Tensor kendryte::to_pixels(const NncasePreprocess& preprocess, const Tensor& feed, Layout layout) {
  const Images images(feed, layout, preprocess.half_pixel);
  const Box box = letterbox(preprocess.size, images.size());
  Tensor levels = images.map(preprocess.size, preprocess.layout, [&](int image, int channel, int y, int x) {
    const int source = swapped(preprocess, images, channel);
    const auto at = static_cast<std::size_t>(source);
    const float value = images.sample(image, source, box, preprocess.size, y, x);
    return (value * preprocess.std[at] + preprocess.mean[at]) / unit_of(preprocess);
  });
  if (preprocess.type != DataType::uint8) return levels;
  Tensor pixels = Tensor::allocate(DataType::uint8, levels.shape());
  std::ranges::transform(levels.values<float>(), pixels.writable<std::uint8_t>().begin(), [](float level) {
    return static_cast<std::uint8_t>(std::lround(std::clamp(level, 0.0F, 255.0F)));
  });
  return pixels;
}

}  // namespace octile
