#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <new>

#include "data/images/image.h"

namespace octile {
namespace {

/// libpng reports errors by a callback that must not return. `call` turns that into an exception.
class PngDecoder {
 public:
  explicit PngDecoder(Bytes file)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, give_up, [](png_structp, png_const_charp) {})),
        info(png_create_info_struct(png)),
        rest_(file) {
    if (info == nullptr) throw std::bad_alloc();
    png_set_read_fn(png, this, read);
  }
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png, &info, nullptr); }

  /// `step` must hold nothing that has a destructor.
  template <typename Step>
  bool attempt(Step step) {
    if (setjmp(png_jmpbuf(png)) != 0) return false;
    step();
    return true;
  }
  template <typename Step>
  void call(Step step) {
    if (!attempt(step)) fail_input("it cannot be decoded as PNG ({})", static_cast<const char*>(message_));
  }

  png_structp png;
  png_infop info;

 private:
  [[noreturn]] static void give_up(png_structp png, png_const_charp message) {
    auto* self = static_cast<PngDecoder*>(png_get_error_ptr(png));
    std::snprintf(self->message_, sizeof self->message_, "%s", message);
    png_longjmp(png, 1);
  }

  static void read(png_structp png, png_bytep out, std::size_t count) {
    Bytes& rest = static_cast<PngDecoder*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "the file is cut short");
    std::ranges::copy(rest.first(count), reinterpret_cast<std::byte*>(out));
    rest = rest.subspan(count);
  }

  Bytes rest_;
  char message_[200] = {};
};

}  // namespace

Image decode_png(Bytes file) {
  PngDecoder decoder(file);
  png_structp png = decoder.png;
  png_infop info = decoder.info;
  decoder.call([&] { png_read_info(png, info); });
  const bool colour = (png_get_color_type(png, info) & PNG_COLOR_MASK_COLOR) != 0;
  Image image = Image::allocate(png_get_image_height(png, info), png_get_image_width(png, info), colour ? 3 : 1);
  decoder.call([&] {
    png_set_expand(png);
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    const int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < image.size.height; ++y) png_read_row(png, image.row(y), nullptr);
    }
  });
  // EXIF may follow the pixels. Damage there does not spoil them.
  decoder.attempt([&] { png_read_end(png, info); });
  png_uint_32 exif_size = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(png, info, &exif_size, &exif) != 0) {
    image.orientation = exif_orientation(std::as_bytes(std::span(exif, exif_size)));
  }
  return image;
}

}  // namespace octile
