#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace octile {

/// XXH3, the same on every platform, so that it can be stored. Chain calls through `seed`.
std::uint64_t hash_bytes(std::span<const std::byte> bytes, std::uint64_t seed = 0);

inline std::uint64_t hash_text(std::string_view word, std::uint64_t seed = 0) {
  return hash_bytes(std::as_bytes(std::span(word)), seed);
}

}  // namespace octile
