#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/fail.h"

namespace octile {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }

inline bool holds(Bytes bytes, std::uint64_t offset, std::uint64_t count) {
  return offset <= bytes.size() && count <= bytes.size() - offset;
}

/// Throws an input error if the part is not all there.
inline Bytes part_of(Bytes bytes, std::uint64_t offset, std::uint64_t count) {
  if (!holds(bytes, offset, count)) fail_input("it is cut short or damaged");
  return bytes.subspan(offset, count);
}

/// An unsigned number of `width` bytes, checked like `part_of`.
inline std::uint64_t number_at(Bytes bytes, std::uint64_t offset, std::size_t width, bool big_endian = false) {
  const Bytes digits = part_of(bytes, offset, width);
  std::uint64_t number = 0;
  for (std::size_t i = 0; i < width; ++i) {
    number = number << 8 | std::to_integer<std::uint64_t>(digits[big_endian ? i : width - 1 - i]);
  }
  return number;
}

}  // namespace octile
