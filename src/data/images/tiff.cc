#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdarg>
#include <cstdio>
#include <memory>
#include <new>
#include <vector>

#include "data/images/image.h"

namespace octile {
namespace {

/// Decodes a band of rows at a time: one strip, or one row of tiles.
class TiffDecoder {
 public:
  explicit TiffDecoder(Bytes file) : file_(file) {
    const std::unique_ptr<TIFFOpenOptions, decltype(&TIFFOpenOptionsFree)> options(TIFFOpenOptionsAlloc(),
                                                                                   TIFFOpenOptionsFree);
    if (!options) throw std::bad_alloc();
    TIFFOpenOptionsSetErrorHandlerExtR(options.get(), keep_message, this);
    TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    TIFFOpenOptionsSetMaxSingleMemAlloc(options.get(), static_cast<tmsize_t>(2 * kMostImageFileBytes));
    tiff_.reset(TIFFClientOpenExt(
        "", "r", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; }, [](thandle_t handle) -> toff_t { return self(handle).file_.size(); }, map,
        [](thandle_t, void*, toff_t) {}, options.get()));
    if (!tiff_) fail();
    require_one_page();
    size = Image::checked_size(tag<std::uint32_t>(TIFFTAG_IMAGELENGTH), tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH));
    orientation = std::clamp<int>(tag<std::uint16_t>(TIFFTAG_ORIENTATION), 1, 8);
    const auto band = tag<std::uint32_t>(tiled() ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    band_rows_ = static_cast<int>(std::clamp<std::int64_t>(band, 1, size.height));
    begin();
  }
  TiffDecoder(const TiffDecoder&) = delete;
  TiffDecoder& operator=(const TiffDecoder&) = delete;
  ~TiffDecoder() { TIFFRGBAImageEnd(&rgba_); }

  int channels() const {
    return rgba_.photometric == PHOTOMETRIC_MINISBLACK || rgba_.photometric == PHOTOMETRIC_MINISWHITE ? 1 : 3;
  }

  /// The band, and a strip or a tile of each plane, both as it is stored and unpacked.
  std::uint64_t held_bytes() const {
    const std::uint64_t piece = tiled() ? TIFFTileSize64(tiff_.get()) : TIFFStripSize64(tiff_.get());
    const std::uint64_t planes = rgba_.isContig != 0 ? 1 : 4;
    return 4 * pixel_count({band_rows_, size.width}) + planes * piece + std::min<std::uint64_t>(piece, file_.size());
  }

  void next_row(std::uint8_t* out) {
    const auto width = static_cast<std::size_t>(size.width);
    if (y_ % band_rows_ == 0) {
      const auto rows = static_cast<std::uint32_t>(std::min(band_rows_, size.height - y_));
      band_.resize(rows * width);
      rgba_.row_offset = y_;
      if (TIFFRGBAImageGet(&rgba_, band_.data(), static_cast<std::uint32_t>(width), rows) == 0) fail();
    }
    const int depth = channels();
    for (const std::uint32_t pixel : std::span(band_).subspan((y_++ % band_rows_) * width, width)) {
      for (int c = 0; c < depth; ++c) *out++ = static_cast<std::uint8_t>(pixel >> (8 * c));
    }
  }

  ImageSize size;
  int orientation = 1;

 private:
  static TiffDecoder& self(void* handle) { return *static_cast<TiffDecoder*>(handle); }

  static int keep_message(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list values) {
    std::vsnprintf(self(handle).message_.data(), self(handle).message_.size(), format, values);
    return 1;
  }

  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted) {
    TiffDecoder& decoder = self(handle);
    const Bytes rest = decoder.file_.subspan(std::min<std::uint64_t>(decoder.at_, decoder.file_.size()));
    const Bytes part = rest.first(std::min(rest.size(), static_cast<std::size_t>(wanted)));
    std::ranges::copy(part, static_cast<std::byte*>(out));
    decoder.at_ += part.size();
    return std::ssize(part);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int from) {
    TiffDecoder& decoder = self(handle);
    if (from == SEEK_CUR) offset += decoder.at_;
    if (from == SEEK_END) offset += decoder.file_.size();
    return decoder.at_ = offset;
  }

  static int map(thandle_t handle, void** start, toff_t* length) {
    *start = const_cast<std::byte*>(self(handle).file_.data());
    *length = self(handle).file_.size();
    return 1;
  }

  [[noreturn]] void fail() const { fail_input("it cannot be decoded as TIFF ({})", message_.data()); }

  bool tiled() const { return TIFFIsTiled(tiff_.get()) != 0; }

  template <typename T>
  T tag(std::uint32_t name) const {
    T value = 0;
    TIFFGetFieldDefaulted(tiff_.get(), name, &value);
    return value;
  }

  /// Thumbnails and masks are not pages.
  void require_one_page() {
    constexpr int kMostThumbnails = 64;
    if (TIFFLastDirectory(tiff_.get()) != 0) return;
    for (int others = 0; TIFFReadDirectory(tiff_.get()) != 0; ++others) {
      const bool page = (tag<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
      if (page || others == kMostThumbnails) fail_several_frames();
    }
    if (TIFFSetDirectory(tiff_.get(), 0) == 0) fail();
  }

  void begin() {
    if (tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_IEEEFP ||
        tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT) == SAMPLEFORMAT_INT) {
      fail_input("it is a TIFF of floats or signed numbers, which are not pixels. Save it as a .npy array");
    }
    // libtiff would multiply the colours by an alpha channel, unless told that they already are.
    std::uint16_t count = 0;
    std::uint16_t* kinds = nullptr;
    if (TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) != 0 && count > 0) {
      const std::vector<std::uint16_t> associated(count, EXTRASAMPLE_ASSOCALPHA);
      TIFFSetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, count, associated.data());
    }
    if (TIFFRGBAImageBegin(&rgba_, tiff_.get(), /*stop on an error*/ 1, message_.data()) == 0) fail();
    rgba_.orientation = rgba_.req_orientation = ORIENTATION_TOPLEFT;  // as stored
  }

  Bytes file_;
  std::uint64_t at_ = 0;
  std::array<char, 1024> message_{};  // of the size that TIFFRGBAImageBegin asks for
  std::unique_ptr<TIFF, decltype(&TIFFClose)> tiff_{nullptr, TIFFClose};
  TIFFRGBAImage rgba_{};
  std::vector<std::uint32_t> band_;
  int band_rows_ = 1, y_ = 0;
};

}  // namespace

OpenImage open_tiff(Bytes file) {
  const auto decoder = std::make_shared<TiffDecoder>(file);
  return {
      decoder->size, decoder->orientation, decoder->held_bytes(), [decoder](const ImageWindow&) {
        return ImageRows{decoder->size, decoder->channels(), [decoder](std::uint8_t* row) { decoder->next_row(row); }};
      }};
}

}  // namespace octile
