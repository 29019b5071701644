#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "data/images/image.h"

namespace octile {
namespace {

constexpr std::uint64_t kFileHeaderBytes = 14, kCoreHeaderBytes = 12;
constexpr std::uint64_t kPlain = 0, kRuns8 = 1, kRuns4 = 2, kBitFields = 3, kAlphaBitFields = 6;
/// Two bytes code a run of up to 255 pixels. Skips could claim more, but no real picture is made of them.
constexpr std::uint64_t kMostPixelsInByte = 256;

using Rgb = std::array<std::uint8_t, 3>;

struct Header {
  std::int64_t width = 0, height = 0;
  bool top_down = false;
  std::uint64_t size = 0, bits = 0, compression = kPlain, colours = 0;
};

Header read_header(Bytes file) {
  const auto size_at = [&](std::uint64_t at, std::size_t width) -> std::int64_t {
    return static_cast<std::int32_t>(number_at(file, at, width));
  };
  Header header{.size = number_at(file, kFileHeaderBytes, 4)};
  const bool core = header.size == kCoreHeaderBytes;
  header.width = size_at(18, core ? 2 : 4);
  const std::int64_t height = core ? size_at(20, 2) : size_at(22, 4);
  header.height = std::abs(height);
  header.top_down = height < 0;
  header.bits = number_at(file, core ? 24 : 28, 2);
  if (header.size >= 40) {
    header.compression = number_at(file, 30, 4);
    header.colours = number_at(file, 46, 4);
  }
  return header;
}

bool is_supported(const Header& header) {
  const std::uint64_t bits = header.bits;
  if (header.compression == kRuns8) return bits == 8;
  if (header.compression == kRuns4) return bits == 4;
  if (header.compression == kBitFields || header.compression == kAlphaBitFields) return bits == 16 || bits == 32;
  return header.compression == kPlain && (bits == 24 || (std::has_single_bit(bits) && bits <= 32));
}

/// Turns a stored pixel into a colour, by a palette or by bit masks.
class Colours {
 public:
  Colours(Bytes file, const Header& header) : indexed_(header.bits <= 8) {
    if (header.compression >= kBitFields) {
      for (std::size_t c = 0; c < 3; ++c) masks_[c] = number_at(file, 54 + 4 * c, 4);
    } else if (header.bits == 16) {
      masks_ = {0x7c00, 0x03e0, 0x001f};
    }
    if (!indexed_) return;
    const std::uint64_t most = std::uint64_t{1} << header.bits, entry = header.size == kCoreHeaderBytes ? 3 : 4;
    for (std::uint64_t i = 0; i < (header.colours > 0 ? std::min(header.colours, most) : most); ++i) {
      palette_[i] = unmasked(number_at(file, kFileHeaderBytes + header.size + i * entry, 3));
    }
  }

  Rgb operator()(std::uint64_t stored) const { return indexed_ ? palette_[stored] : unmasked(stored); }

 private:
  Rgb unmasked(std::uint64_t stored) const {
    Rgb colour{};
    for (std::size_t c = 0; c < 3; ++c) {
      if (masks_[c] != 0) colour[c] = static_cast<std::uint8_t>((stored & masks_[c]) * 255 / masks_[c]);
    }
    return colour;
  }

  bool indexed_;
  std::array<std::uint64_t, 3> masks_ = {0xff0000, 0x00ff00, 0x0000ff};
  std::array<Rgb, 256> palette_{};
};

std::uint64_t pixel_at(Bytes row, std::uint64_t x, std::uint64_t bits) {
  if (bits >= 8) return number_at(row, x * bits / 8, bits / 8);
  return number_at(row, x * bits / 8, 1) >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

std::uint8_t* row_of(Image& image, const Header& header, std::int64_t y) {
  return image.row(header.top_down ? y : header.height - 1 - y);
}

Image read_rows(Bytes data, const Header& header, const Colours& colours) {
  const auto width = static_cast<std::uint64_t>(header.width);
  const std::uint64_t used = (width * header.bits + 7) / 8, stride = (used + 3) / 4 * 4;
  part_of(data, stride * static_cast<std::uint64_t>(header.height - 1), used);
  Image image = Image::allocate(header.height, header.width, 3);
  for (std::int64_t y = 0; y < header.height; ++y) {
    const Bytes row = data.subspan(stride * static_cast<std::uint64_t>(y), used);
    std::uint8_t* out = row_of(image, header, y);
    if (header.bits == 24) {
      const auto* blue = reinterpret_cast<const std::uint8_t*>(row.data());
      for (std::uint64_t at = 0; at < used; at += 3) std::reverse_copy(blue + at, blue + at + 3, out + at);
      continue;
    }
    for (std::uint64_t x = 0; x < width; ++x) std::ranges::copy(colours(pixel_at(row, x, header.bits)), out + 3 * x);
  }
  return image;
}

Image read_runs(Bytes data, const Header& header, const Colours& colours) {
  part_of(data, 0, static_cast<std::uint64_t>(header.width * header.height) / kMostPixelsInByte);
  Image image = Image::allocate(header.height, header.width, 3);
  for (std::int64_t i = 0; i < header.width * header.height; ++i) std::ranges::copy(colours(0), image.row(0) + 3 * i);
  std::int64_t x = 0, y = 0;
  const auto put = [&](Bytes from, std::uint64_t index) {
    if (x < header.width)
      std::ranges::copy(colours(pixel_at(from, index, header.bits)), row_of(image, header, y) + 3 * x++);
  };
  for (std::uint64_t at = 0; y < header.height;) {
    const std::uint64_t count = number_at(data, at, 1), code = number_at(data, at + 1, 1);
    at += 2;
    if (count > 0) {
      for (std::uint64_t i = 0; i < count; ++i) put(data.subspan(at - 1), i % (8 / header.bits));
    } else if (code == 0) {  // end of the row
      x = 0;
      ++y;
    } else if (code == 1) {  // end of the image
      break;
    } else if (code == 2) {  // skip ahead
      x += static_cast<std::int64_t>(number_at(data, at, 1));
      y += static_cast<std::int64_t>(number_at(data, at + 1, 1));
      at += 2;
    } else {  // literal pixels, padded to whole words
      for (std::uint64_t i = 0; i < code; ++i) put(data.subspan(at), i);
      at += (code * header.bits + 15) / 16 * 2;
    }
  }
  return image;
}

}  // namespace

OpenImage open_bmp(Bytes file) {
  const Header header = read_header(file);
  if (!is_supported(header)) {
    fail_input("it is a BMP of an unknown kind ({} bits, compression {}). Save it as PNG", header.bits,
               header.compression);
  }
  const ImageSize size = Image::checked_size(header.height, header.width);
  const Colours colours(file, header);
  const Bytes data = file.subspan(part_of(file, 0, number_at(file, 10, 4)).size());
  const bool runs = header.compression == kRuns8 || header.compression == kRuns4;
  return {size, 1, file.size() + 3 * pixel_count(size), [=](const ImageWindow&) {
            return rows_of_image(runs ? read_runs(data, header, colours) : read_rows(data, header, colours));
          }};
}

}  // namespace octile
