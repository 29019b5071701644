#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "data/images/image.h"

namespace octile {
namespace {

class GifDecoder {
 public:
  explicit GifDecoder(Bytes file) : rest_(file) {
    int error = 0;
    gif_.reset(DGifOpen(this, read, &error));
    if (!gif_) fail(error);
    if (!find_frame()) fail_input("it has no pixels");
    check(DGifGetImageHeader(gif_.get()));
    const GifImageDesc& frame = gif_->Image;
    Image::checked_size(frame.Height, frame.Width);
    size = Image::checked_size(std::max(gif_->SHeight, frame.Top + frame.Height),
                               std::max(gif_->SWidth, frame.Left + frame.Width));
  }
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;
  ~GifDecoder() = default;

  void read_frame() {
    const GifImageDesc& frame = gif_->Image;
    const ColorMapObject* colours = frame.ColorMap != nullptr ? frame.ColorMap : gif_->SColorMap;
    if (colours == nullptr) fail(D_GIF_ERR_NO_COLOR_MAP);
    std::copy_n(colours->Colors, std::min(colours->ColorCount, 256), palette_.begin());
    indices_.assign(pixel_count(size), background_);
    using Passes = std::vector<std::pair<int, int>>;  // the first row and the step of each
    for (const auto& [first, step] : frame.Interlace ? Passes{{0, 8}, {4, 8}, {2, 4}, {1, 2}} : Passes{{0, 1}}) {
      for (int y = first; y < frame.Height; y += step) {
        check(DGifGetLine(gif_.get(), &indices_[pixel_count({frame.Top + y, size.width}) + frame.Left], frame.Width));
      }
    }
    if (find_frame()) fail_several_frames();
  }

  void next_row(std::uint8_t* out) {
    for (int x = 0; x < size.width; ++x) {
      const GifColorType& colour = palette_[indices_[at_++]];
      for (const GifByteType value : {colour.Red, colour.Green, colour.Blue}) *out++ = value;
    }
  }

  ImageSize size;

 private:
  struct Closer {
    void operator()(GifFileType* gif) const { DGifCloseFile(gif, nullptr); }
  };

  static int read(GifFileType* gif, GifByteType* out, int wanted) {
    Bytes& rest = static_cast<GifDecoder*>(gif->UserData)->rest_;
    const std::size_t count = std::min(rest.size(), static_cast<std::size_t>(wanted));
    std::ranges::copy(rest.first(count), reinterpret_cast<std::byte*>(out));
    rest = rest.subspan(count);
    return static_cast<int>(count);
  }

  [[noreturn]] static void fail(int error) {
    const char* words = GifErrorString(error);
    fail_input("it cannot be decoded as GIF ({})", words != nullptr ? words : "it is damaged");
  }
  void check(int status) const {
    if (status != GIF_OK) fail(gif_->Error);
  }

  /// Reads past comments and the like. False at the file's end, which many writers do not mark.
  bool find_frame() {
    GifRecordType record = UNDEFINED_RECORD_TYPE;
    while (DGifGetRecordType(gif_.get(), &record) == GIF_OK) {
      if (record != EXTENSION_RECORD_TYPE) return record == IMAGE_DESC_RECORD_TYPE;
      int code = 0;
      GifByteType* block = nullptr;  // its length, then its bytes
      check(DGifGetExtension(gif_.get(), &code, &block));
      const bool transparent = code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4 && block[1] % 2 == 1;
      if (transparent) background_ = block[4];
      while (block != nullptr) check(DGifGetExtensionNext(gif_.get(), &block));
    }
    return false;
  }

  Bytes rest_;
  std::unique_ptr<GifFileType, Closer> gif_;
  std::array<GifColorType, 256> palette_{};
  GifPixelType background_ = 0;  // for what the frame does not cover, as in Pillow
  std::vector<GifPixelType> indices_;
  std::size_t at_ = 0;
};

}  // namespace

OpenImage open_gif(Bytes file) {
  const auto decoder = std::make_shared<GifDecoder>(file);
  return {decoder->size, 1, file.size() + pixel_count(decoder->size), [decoder](const ImageWindow&) {
            decoder->read_frame();
            return ImageRows{decoder->size, 3, [decoder](std::uint8_t* row) { decoder->next_row(row); }};
          }};
}

}  // namespace octile
