#include "base/release.h"

#include <charconv>

namespace octile {

std::optional<Release> Release::from(std::string_view text) {
  Release release;
  const char* end = text.data() + text.size();
  const auto [dot, error] = std::from_chars(text.data(), end, release.first);
  if (error != std::errc() || dot == end || *dot != '.') return std::nullopt;
  const auto [rest, second_error] = std::from_chars(dot + 1, end, release.second);
  const bool ends = rest == end || *rest == '.' || *rest == '-';
  return second_error == std::errc() && ends && release.first > 0 && release.second >= 0 ? std::optional(release)
                                                                                         : std::nullopt;
}

}  // namespace octile
