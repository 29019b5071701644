#pragma once

// Image decoders. Their errors give the cause without the file's name.

#include <cstdint>
#include <functional>
#include <string_view>

#include "data/bytes.h"
#include "data/limits.h"
#include "kernels/image_resize.h"
#include "octile/options.h"
#include "octile/tensor.h"

namespace octile {

inline constexpr std::string_view kImageFormats = "JPEG, PNG, WebP, BMP, TIFF, GIF or PPM";

/// A whole image in memory.
struct Image {
  Tensor pixels;  ///< uint8 [height, width, 1 or 3], as stored
  ImageSize size;
  int orientation = 1;  ///< EXIF's, from 1 to 8

  /// Throws if the size is over the limits.
  static ImageSize checked_size(std::int64_t height, std::int64_t width) {
    if (height < 1 || width < 1) fail_input("it has no pixels");
    if (height > kMostImageSide || width > kMostImageSide || height * width > kMostImagePixels) {
      fail_input("its {}x{} pixels are over the limit of {} a side and {} in all", height, width, kMostImageSide,
                 kMostImagePixels);
    }
    return {static_cast<int>(height), static_cast<int>(width)};
  }
  /// Not initialised.
  static Image allocate(std::int64_t height, std::int64_t width, int channels) {
    const ImageSize size = checked_size(height, width);
    return {.pixels = Tensor::allocate(DataType::uint8, {height, width, channels}), .size = size};
  }
  std::uint8_t* row(std::int64_t y) {
    return pixels.writable<std::uint8_t>().data() + y * pixels.shape()[1] * pixels.shape()[2];
  }
};

inline std::uint64_t pixel_count(ImageSize size) {
  return static_cast<std::uint64_t>(size.height) * static_cast<std::uint64_t>(size.width);
}

/// A rectangle of a stored image, in pixels, and how it is going to be resized.
struct ImageWindow {
  double top = 0, left = 0, height = 0, width = 0;
  ImageSize size;
  ResizeFilter filter = ResizeFilter::bilinear;

  static ImageWindow whole(ImageSize size) { return {0, 0, 1.0 * size.height, 1.0 * size.width, size}; }
};

/// Grey or RGB pixels without alpha, decoded as they are read.
struct ImageRows {
  ImageSize size;
  int channels = 3;
  RowReader next;
  /// The rows may be only a part, at `top` and `left` of the image made `reduction` times smaller.
  int reduction = 1, top = 0, left = 0;
};

ImageRows rows_of_image(Image image);

/// An image of which only the header has been read. The file's bytes must outlive it and its rows.
struct OpenImage {
  ImageSize size;  ///< as stored, and within the limits
  int orientation = 1;
  std::uint64_t held_bytes = 0;  ///< what the decoder holds at once. 0 if it works a few rows at a time
  /// To be called once. What lies outside the window may be left out.
  std::function<ImageRows(const ImageWindow&)> start;
};

/// Lets go of the pages of the file that have been read, so that a large one is never resident as a whole.
using PageDropper = std::function<void()>;

/// From a file's first 32 bytes. TIFF and PPM do not count, since cameras' raw files and text can start as they do.
bool is_image(Bytes start);
OpenImage open_image(
    Bytes file, const PageDropper& drop_pages = [] {});
Image decode_image(Bytes file);
/// The same, but a palette or grey PNG gives the numbers that it stores, as a mask's classes are kept.
Image decode_class_image(Bytes file);

enum class PngValues { colours, classes };

OpenImage open_jpeg(Bytes file);
OpenImage open_png(Bytes file, PngValues values, const PageDropper& drop_pages);
OpenImage open_bmp(Bytes file);
OpenImage open_tiff(Bytes file);
OpenImage open_gif(Bytes file);
OpenImage open_netpbm(Bytes file);

[[noreturn]] inline void fail_several_frames() {
  fail_input("it holds several frames or pages. Save each as an image of its own");
}

/// From an EXIF block, with or without its "Exif" prefix. 1 if it has none or is damaged.
int exif_orientation(Bytes exif);

}  // namespace octile
