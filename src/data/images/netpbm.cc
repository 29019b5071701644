// PBM, PGM and PPM, as text (P1 to P3) or as bytes (P4 to P6).

#include <algorithm>
#include <cmath>
#include <vector>

#include "data/images/image.h"

namespace octile {
namespace {

class NetpbmDecoder {
 public:
  explicit NetpbmDecoder(Bytes file) : file_(file), kind_(static_cast<int>(number_at(file, 1, 1)) - '0') {
    const std::int64_t width = next_number(), height = next_number();
    size = Image::checked_size(height, width);
    const std::int64_t most = is_bitmap() ? 1 : next_number();
    if (most < 1 || most > 0xffff) fail_input("its PPM header is damaged");
    for (std::int64_t value = 0; value <= most; ++value) {
      const double share = static_cast<double>(is_bitmap() ? 1 - value : value) / static_cast<double>(most);
      levels_.push_back(static_cast<std::uint8_t>(std::nearbyint(share * 255)));
    }
    if (is_text()) return;
    // One blank ends the header.
    const std::uint64_t pixel_bytes = row_bytes() * static_cast<std::uint64_t>(size.height);
    part_of(file_, ++at_, pixel_bytes);
    if (as_text(file_).substr(at_ + pixel_bytes).starts_with('P')) fail_several_frames();
  }

  int channels() const { return kind_ % 3 == 0 ? 3 : 1; }

  void next_row(std::uint8_t* out) {
    const std::size_t count = values_in_row(), top = levels_.size() - 1;
    if (is_text()) {
      for (std::size_t i = 0; i < count; ++i) out[i] = levels_[std::min<std::size_t>(next_number(kind_ == 1), top)];
      return;
    }
    const auto* row = reinterpret_cast<const std::uint8_t*>(file_.data() + at_);
    at_ += row_bytes();
    if (is_bitmap()) {
      for (std::size_t i = 0; i < count; ++i) out[i] = levels_[row[i / 8] >> (7 - i % 8) & 1];
    } else if (top > 0xff) {
      for (std::size_t i = 0; i < count; ++i)
        out[i] = levels_[std::min<std::size_t>(row[2 * i] << 8 | row[2 * i + 1], top)];
    } else {
      for (std::size_t i = 0; i < count; ++i) out[i] = levels_[std::min<std::size_t>(row[i], top)];
    }
  }

  ImageSize size;

 private:
  bool is_bitmap() const { return kind_ % 3 == 1; }
  bool is_text() const { return kind_ <= 3; }
  std::size_t values_in_row() const { return static_cast<std::size_t>(size.width) * channels(); }
  std::uint64_t row_bytes() const {
    return is_bitmap() ? (values_in_row() + 7) / 8 : values_in_row() * (levels_.size() > 256 ? 2 : 1);
  }

  /// After any blanks and comments. The digits of a bitmap need no blanks between them.
  std::int64_t next_number(bool one_digit = false) {
    constexpr std::int64_t kFarTooLarge = 1'000'000'000;
    const std::string_view letters = as_text(file_);
    const auto skip_blanks = [&] { at_ = std::min(letters.find_first_not_of(" \t\r\n\v\f", at_), letters.size()); };
    for (skip_blanks(); letters.substr(at_).starts_with('#'); skip_blanks()) at_ = letters.find_first_of("\r\n", at_);
    const auto at_digit = [&] { return at_ < letters.size() && letters[at_] >= '0' && letters[at_] <= '9'; };
    if (!at_digit()) fail_input("it is cut short or damaged");
    std::int64_t number = letters[at_++] - '0';
    while (!one_digit && at_digit()) number = std::min(10 * number + (letters[at_++] - '0'), kFarTooLarge);
    return number;
  }

  Bytes file_;
  int kind_;
  std::size_t at_ = 2;
  std::vector<std::uint8_t> levels_;  // the pixel for each stored value
};

}  // namespace

OpenImage open_netpbm(Bytes file) {
  const NetpbmDecoder decoder(file);
  return {decoder.size, 1, 0, [decoder](const ImageWindow&) {
            return ImageRows{decoder.size, decoder.channels(),
                             [reader = decoder](std::uint8_t* row) mutable { reader.next_row(row); }};
          }};
}

}  // namespace octile
