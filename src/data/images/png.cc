#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <memory>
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
  void call(Step step) {
    if (setjmp(png_jmpbuf(png)) != 0) {
      fail_input("it cannot be decoded as PNG ({})", static_cast<const char*>(message_));
    }
    step();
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

/// EXIF may follow the pixels, and must be known before they are resized. Also refuses an animation.
int png_orientation(Bytes file, const PageDropper& drop_pages) {
  constexpr std::uint64_t kSignatureBytes = 8, kFrameBytes = 12;
  for (std::uint64_t at = kSignatureBytes, dropped = 0; holds(file, at, kFrameBytes);) {
    const std::uint64_t size = number_at(file, at, 4, true);
    const std::string_view kind = as_text(file).substr(at + 4, 4);
    if (kind == "IEND" || !holds(file, at + 8, size)) break;
    if (kind == "acTL" && size >= 4 && number_at(file, at + 8, 4, true) > 1) fail_several_frames();
    if (kind == "eXIf") return exif_orientation(file.subspan(at + 8, size));
    at += kFrameBytes + size;
    if (at - dropped < kResidentFileBytes) continue;
    drop_pages();
    dropped = at;
  }
  return 1;
}

ImageRows png_rows(const std::shared_ptr<PngDecoder>& decoder, ImageSize size, PngValues values) {
  png_structp png = decoder->png;
  int passes = 1;
  decoder->call([&] {
    if (values == PngValues::classes) {
      png_set_packing(png);
    } else {
      png_set_expand(png);
    }
    png_set_strip_16(png);
    png_set_strip_alpha(png);
    passes = png_set_interlace_handling(png);
    png_read_update_info(png, decoder->info);
  });
  const int channels = png_get_channels(png, decoder->info);
  const auto next = [decoder](std::uint8_t* row) { decoder->call([&] { png_read_row(decoder->png, row, nullptr); }); };
  if (passes == 1) return {size, channels, next};
  Image image = Image::allocate(size.height, size.width, channels);
  for (int pass = 0; pass < passes; ++pass) {
    for (int y = 0; y < size.height; ++y) next(image.row(y));
  }
  return rows_of_image(std::move(image));
}

}  // namespace

OpenImage open_png(Bytes file, PngValues values, const PageDropper& drop_pages) {
  const auto decoder = std::make_shared<PngDecoder>(file);
  png_structp png = decoder->png;
  png_infop info = decoder->info;
  decoder->call([&] { png_read_info(png, info); });
  const ImageSize size = Image::checked_size(png_get_image_height(png, info), png_get_image_width(png, info));
  if (values == PngValues::classes && png_get_bit_depth(png, info) > 8) {
    fail_input("it is a mask of 16 bits. Save it with 8");
  }
  const bool interlaced = png_get_interlace_type(png, info) != PNG_INTERLACE_NONE;
  return {size, png_orientation(file, drop_pages), interlaced ? file.size() + 3 * pixel_count(size) : 0,
          [=](const ImageWindow&) { return png_rows(decoder, size, values); }};
}

}  // namespace octile
