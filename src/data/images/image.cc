#include "data/images/image.h"

#include <webp/decode.h>

#include <algorithm>

namespace octile {
namespace {

bool is_jpeg(Bytes start) { return as_text(start).starts_with("\xff\xd8\xff"); }
bool is_png(Bytes start) { return as_text(start).starts_with("\x89PNG"); }
bool is_gif(Bytes start) { return as_text(start).starts_with("GIF87a") || as_text(start).starts_with("GIF89a"); }
bool is_tiff(Bytes start) { return as_text(start).starts_with("II") || as_text(start).starts_with("MM"); }
bool is_webp(Bytes start) {
  return start.size() >= 12 && as_text(start).starts_with("RIFF") && as_text(start).substr(8, 4) == "WEBP";
}
bool is_bmp(Bytes start) {
  return start.size() >= 18 && as_text(start).starts_with("BM") && number_at(start, 14, 4) <= 124;
}
bool is_netpbm(Bytes start) {
  const std::string_view letters = as_text(start);
  return letters.size() >= 2 && letters[0] == 'P' && letters[1] >= '1' && letters[1] <= '6';
}

int webp_orientation(Bytes file) {
  for (std::uint64_t at = 12; holds(file, at, 8);) {
    const std::uint64_t size = number_at(file, at + 4, 4);
    if (as_text(file).substr(at, 4) == "EXIF" && holds(file, at + 8, size))
      return exif_orientation(file.subspan(at + 8, size));
    at += 8 + size + size % 2;
  }
  return 1;
}

OpenImage open_webp(Bytes file) {
  const auto* data = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data, file.size(), &features) != VP8_STATUS_OK) fail_input("its WebP header is damaged");
  if (features.has_animation != 0) fail_input("it is an animation. Save a frame as a still image");
  const ImageSize size = Image::checked_size(features.height, features.width);
  const auto start = [=](const ImageWindow&) {
    Image image = Image::allocate(size.height, size.width, 3);
    if (WebPDecodeRGBInto(data, file.size(), image.row(0), image.pixels.size(), size.width * 3) == nullptr) {
      fail_input("it is a WebP image that is cut short or damaged");
    }
    return rows_of_image(std::move(image));
  };
  // Beside the result, libwebp holds four bytes for each pixel of a lossless image or of an alpha plane.
  constexpr int kLossy = 1;
  const std::uint64_t pixel_bytes = features.format == kLossy && features.has_alpha == 0 ? 3 : 8;
  return {size, webp_orientation(file), file.size() + pixel_bytes * pixel_count(size), start};
}

Image all_of_image(const OpenImage& open) {
  const ImageRows rows = open.start(ImageWindow::whole(open.size));
  Image image = Image::allocate(rows.size.height, rows.size.width, rows.channels);
  for (int y = 0; y < rows.size.height; ++y) rows.next(image.row(y));
  image.orientation = open.orientation;
  return image;
}

}  // namespace

ImageRows rows_of_image(Image image) {
  const ImageSize size = image.size;
  const auto channels = static_cast<int>(image.pixels.shape()[2]);
  return {size, channels, [image = std::move(image), bytes = size.width * channels, y = 0](std::uint8_t* row) mutable {
            std::copy_n(image.row(y++), bytes, row);
          }};
}

bool is_image(Bytes start) {
  return is_jpeg(start) || is_png(start) || is_webp(start) || is_bmp(start) || is_gif(start);
}

OpenImage open_image(Bytes file, const PageDropper& drop_pages) {
  if (is_jpeg(file)) return open_jpeg(file);
  if (is_png(file)) return open_png(file, PngValues::colours, drop_pages);
  if (is_webp(file)) return open_webp(file);
  if (is_bmp(file)) return open_bmp(file);
  if (is_gif(file)) return open_gif(file);
  if (is_tiff(file)) return open_tiff(file);
  if (is_netpbm(file)) return open_netpbm(file);
  if (file.empty()) fail_input("it is empty");
  fail_input("it is not a {} image", kImageFormats);
}

Image decode_image(Bytes file) { return all_of_image(open_image(file)); }

Image decode_class_image(Bytes file) {
  return all_of_image(is_png(file) ? open_png(file, PngValues::classes, [] {}) : open_image(file));
}

}  // namespace octile
