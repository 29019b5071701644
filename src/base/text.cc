#include "base/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "base/fail.h"

namespace octile {
namespace {

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

/// Lower case with one kind of separator, so that a module's name "layer1.0" is close to the node "/layer1/0".
std::string comparable(std::string_view name) {
  constexpr std::size_t kLongest = 96;
  std::string result = lower_case(name.substr(name.size() - std::min(name.size(), kLongest)));
  std::ranges::replace(result, '.', '/');
  return result;
}

}  // namespace

std::string vtext(fmt::string_view format, fmt::format_args arguments) { return fmt::vformat(format, arguments); }

std::string utf8(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

std::filesystem::path path_from_utf8(std::string_view name) { return std::u8string(name.begin(), name.end()); }

std::string lower_case(std::string_view word) {
  std::string result(word);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string joined(std::span<const std::string> words, std::string_view separator) {
  return fmt::format("{}", fmt::join(words, separator));
}

std::string listed(std::span<const std::string> names, std::size_t most) {
  if (names.empty()) return "none";
  const std::string shown = "'" + joined(names.first(std::min(most, names.size())), "', '") + "'";
  return names.size() > most ? text("{} and {} more", shown, names.size() - most) : shown;
}

std::string counted(std::size_t count, std::string_view noun) {
  return text("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string size_text(std::uint64_t bytes) {
  if (bytes < 1000) return text("{} B", bytes);
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB"};
  double amount = static_cast<double>(bytes) / 1000;
  std::size_t unit = 0;
  for (; amount >= 999.5 && unit + 1 < kUnits.size(); ++unit) amount /= 1000;
  return text("{:.{}f} {}", amount, amount < 99.95 ? 1 : 0, kUnits[unit]);
}

std::string shape_text(std::span<const std::int64_t> shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::vector<std::string> nearest_names(std::string_view name, std::span<const std::string> candidates,
                                       std::size_t most) {
  const std::string wanted = comparable(name);
  std::vector<std::pair<std::size_t, std::size_t>> ranked;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const std::string other = comparable(candidates[i]);
    const bool inside = other.find(wanted) != std::string::npos;
    ranked.emplace_back(inside ? (other.size() - wanted.size()) / 8 : edit_distance(wanted, other), i);
  }
  most = std::min(most, ranked.size());
  std::ranges::partial_sort(ranked, ranked.begin() + static_cast<std::ptrdiff_t>(most));
  std::vector<std::string> result;
  for (std::size_t i = 0; i < most; ++i) result.push_back(candidates[ranked[i].second]);
  return result;
}

}  // namespace octile
