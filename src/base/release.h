#pragma once

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace octile {

/// A runtime's release, without its patch number.
struct Release {
  int first = 0, second = 0;

  /// From text that starts like "1.17" or "2025.1".
  static std::optional<Release> from(std::string_view text);
  std::string text() const { return std::to_string(first) + "." + std::to_string(second); }
  auto operator<=>(const Release&) const = default;
};

}  // namespace octile
