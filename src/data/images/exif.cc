#include "data/images/image.h"

namespace octile {

int exif_orientation(Bytes exif) {
  constexpr std::uint64_t kOrientationTag = 0x112, kEntryBytes = 12, kLongType = 4;
  if (exif.size() >= 6 && as_text(exif).starts_with("Exif")) exif = exif.subspan(6);
  const bool big_endian = as_text(exif).starts_with("MM");
  if (exif.size() < 8 || (!big_endian && !as_text(exif).starts_with("II"))) return 1;
  const auto number = [&](std::uint64_t at, std::size_t width) { return number_at(exif, at, width, big_endian); };

  const std::uint64_t directory = number(4, 4);
  if (!holds(exif, directory, 2)) return 1;
  for (std::uint64_t i = 0; i < number(directory, 2); ++i) {
    const std::uint64_t entry = directory + 2 + i * kEntryBytes;
    if (!holds(exif, entry, kEntryBytes)) break;
    if (number(entry, 2) != kOrientationTag) continue;
    const std::uint64_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace octile
