#include "data/images/image.h"

#include <webp/decode.h>

namespace octile {
namespace {

bool is_jpeg(Bytes start) { return as_text(start).starts_with("\xff\xd8\xff"); }
bool is_png(Bytes start) { return as_text(start).starts_with("\x89PNG"); }
bool is_webp(Bytes start) {
  return start.size() >= 12 && as_text(start).starts_with("RIFF") && as_text(start).substr(8, 4) == "WEBP";
}
bool is_bmp(Bytes start) {
  return start.size() >= 18 && as_text(start).starts_with("BM") && number_at(start, 14, 4) <= 124;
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

Image decode_webp(Bytes file) {
  const auto* data = reinterpret_cast<const std::uint8_t*>(file.data());
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data, file.size(), &features) != VP8_STATUS_OK) fail_input("its WebP header is damaged");
  if (features.has_animation != 0) fail_input("it is an animation. Save a frame as a still image");
  Image image = Image::allocate(features.height, features.width, 3);
  if (WebPDecodeRGBInto(data, file.size(), image.row(0), image.pixels.size(), features.width * 3) == nullptr) {
    fail_input("it is a WebP image that is cut short or damaged");
  }
  image.orientation = webp_orientation(file);
  return image;
}

}  // namespace

bool is_image(Bytes start) { return is_jpeg(start) || is_png(start) || is_webp(start) || is_bmp(start); }

Image decode_image(Bytes file, const WindowChooser& choose) {
  if (is_jpeg(file)) return decode_jpeg(file, choose);
  if (is_png(file)) return decode_png(file);
  if (is_webp(file)) return decode_webp(file);
  if (is_bmp(file)) return decode_bmp(file);
  if (file.empty()) fail_input("it is empty");
  fail_input("it is not a JPEG, PNG, WebP or BMP image");
}

}  // namespace octile
