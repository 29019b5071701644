#pragma once

// Image decoders. Their errors give the cause without the file's name.

#include <cstdint>
#include <functional>

#include "data/bytes.h"
#include "data/limits.h"
#include "octile/options.h"
#include "octile/tensor.h"

namespace octile {

/// A rectangle of a stored image, in pixels, and the size that it is going to be resized to.
struct ImageWindow {
  double top = 0, left = 0, height = 0, width = 0;
  ImageSize size;
};

/// Says what is needed of an image, from its stored size and EXIF orientation.
using WindowChooser = std::function<ImageWindow(ImageSize stored, int orientation)>;

struct Image {
  Tensor pixels;        ///< uint8 [height, width, 1 or 3], as stored
  ImageSize size;       ///< of the whole stored image
  int orientation = 1;  ///< EXIF's, from 1 to 8
  /// `pixels` may be only a part, at `top` and `left` of the image made `reduction` times smaller.
  int reduction = 1, top = 0, left = 0;

  /// Throws if the size is over the limits.
  static void require_within_limits(std::int64_t height, std::int64_t width) {
    if (height < 1 || width < 1) fail_input("it has no pixels");
    if (height > kMostImageSide || width > kMostImageSide || height * width > kMostImagePixels) {
      fail_input("its {}x{} pixels are over the limit of {} a side and {} in all", height, width, kMostImageSide,
                 kMostImagePixels);
    }
  }
  /// A whole image, not initialised.
  static Image allocate(std::int64_t height, std::int64_t width, int channels) {
    require_within_limits(height, width);
    return {.pixels = Tensor::allocate(DataType::uint8, {height, width, channels}),
            .size = {static_cast<int>(height), static_cast<int>(width)}};
  }
  std::uint8_t* row(std::int64_t y) {
    return pixels.writable<std::uint8_t>().data() + y * pixels.shape()[1] * pixels.shape()[2];
  }
};

/// From a file's first 32 bytes.
bool is_image(Bytes start);
/// JPEG, PNG, WebP or BMP, as grey or RGB without alpha. With `choose`, what lies outside the window may be left out.
Image decode_image(Bytes file, const WindowChooser& choose = nullptr);

Image decode_jpeg(Bytes file, const WindowChooser& choose);
Image decode_png(Bytes file);
Image decode_bmp(Bytes file);

/// From an EXIF block, with or without its "Exif" prefix. 1 if it has none or is damaged.
int exif_orientation(Bytes exif);

}  // namespace octile
