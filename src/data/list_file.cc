#include "data/list_file.h"

#include <algorithm>
#include <optional>

#include "base/fail.h"

namespace octile {
namespace {

constexpr std::size_t kMostLineBytes = 1 << 16;
constexpr std::size_t kMostNamesTried = 64;
constexpr std::string_view kSeparators = "\t,;|";
constexpr std::size_t kMostLeadingMisses = 1000;
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";

void append_utf8(std::string& out, std::uint32_t code) {
  const int extra =
      static_cast<int>(code >= 0x80) + static_cast<int>(code >= 0x800) + static_cast<int>(code >= 0x10000);
  out += static_cast<char>(extra == 0 ? code : (0xff80U >> extra) | code >> (6 * extra));
  for (int i = extra - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3f));
}

std::string from_utf16(Bytes file, bool big_endian) {
  std::string out;
  for (std::size_t at = 0; holds(file, at, 2); at += 2) {
    std::uint64_t code = number_at(file, at, 2, big_endian);
    if (code >> 10 == 0x36 && holds(file, at + 2, 2)) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10 | (number_at(file, at, 2, big_endian) & 0x3ff));
    }
    append_utf8(out, static_cast<std::uint32_t>(code));
  }
  return out;
}

std::string decoded(Bytes file) {
  const std::string_view raw = as_text(file);
  if (raw.size() >= 2 && (raw.starts_with("\xff\xfe") || raw[1] == '\0')) return from_utf16(file, false);
  if (raw.size() >= 2 && (raw.starts_with("\xfe\xff") || raw[0] == '\0')) return from_utf16(file, true);
  return std::string(raw);
}

bool is_utf8(std::string_view line) {
  int owed = 0;
  for (const unsigned char byte : line) {
    if (((byte & 0xc0) == 0x80) != (owed > 0)) return false;
    owed = owed > 0 ? owed - 1
                    : static_cast<int>(byte >= 0xc0) + static_cast<int>(byte >= 0xe0) + static_cast<int>(byte >= 0xf0);
  }
  return owed == 0;
}

std::string from_latin1(std::string_view line) {
  std::string out;
  for (const unsigned char byte : line) append_utf8(out, byte);
  return out;
}

std::string_view trimmed(std::string_view word) {
  for (std::size_t before = 0; before != word.size();) {
    before = word.size();
    for (const std::string_view blank : {kByteOrderMark, {" "}, {"\t"}, {"\x1a"}, {"\xc2\xa0"}}) {
      if (word.starts_with(blank)) word.remove_prefix(blank.size());
      if (word.ends_with(blank)) word.remove_suffix(blank.size());
    }
  }
  return word;
}

std::string_view unquoted(std::string_view word) {
  word = trimmed(word);
  const bool quoted = word.size() >= 2 && word.front() == word.back() && (word.front() == '"' || word.front() == '\'');
  return quoted ? word.substr(1, word.size() - 2) : word;
}

/// What the name on a line may be, likeliest first: from the start of a column to the line's end or to a separator.
std::vector<std::string_view> possible_names(std::string_view line) {
  std::vector<std::string_view> names;
  while (names.size() < kMostNamesTried) {
    names.push_back(line);
    for (std::size_t at = 1; at < line.size() && names.size() < kMostNamesTried; ++at) {
      const bool ends_word = line[at] == ' ' && line[at - 1] != ' ';
      if (ends_word || kSeparators.find(line[at]) != std::string_view::npos) names.push_back(line.substr(0, at));
    }
    const std::size_t separator = line.find_first_of(kSeparators);
    if (separator == std::string_view::npos) break;
    line.remove_prefix(separator + 1);
  }
  return names;
}

std::optional<std::string> file_named(std::string_view line, const std::function<bool(const std::string&)>& exists) {
  for (const std::string_view candidate : possible_names(line)) {
    std::string name(unquoted(candidate));
    if (name.empty()) continue;
    if (exists(name)) return name;
    if (name.find('\\') == std::string::npos) continue;
    std::ranges::replace(name, '\\', '/');
    if (exists(name)) return name;
  }
  return std::nullopt;
}

}  // namespace

SampleList parse_sample_list(Bytes file, const std::string& label,
                             const std::function<bool(const std::string&)>& exists) {
  const std::string content = decoded(file);
  SampleList list;
  for (std::size_t start = 0; start < content.size();) {
    const std::size_t end = std::min(content.find_first_of("\r\n", start), content.size());
    const std::string_view raw = std::string_view(content).substr(start, end - start);
    start = end + 1;
    if (raw.size() > kMostLineBytes || raw.find('\0') != std::string_view::npos) {
      fail_input("'{}' is not a .npy or .npz file, an image, or a text file that lists samples", label);
    }
    const std::string line(trimmed(is_utf8(raw) ? std::string(raw) : from_latin1(raw)));
    if (line.find_first_not_of(",;\t\" ") == std::string::npos || line.starts_with('#')) continue;
    if (std::optional<std::string> name = file_named(line, exists)) {
      list.found.push_back(std::move(*name));
    } else {
      list.missing.push_back(line.substr(0, 200));
    }
    if (list.found.empty() && list.missing.size() == kMostLeadingMisses) break;
  }
  if (!list.found.empty()) return list;
  if (list.missing.empty()) fail_input("'{}' lists no samples. Put one file name on each line", label);
  fail_input(
      "'{}' was read as a list of samples, but its lines name no files; the first is '{}'. Names are relative "
      "to the list's own folder",
      label, list.missing.front());
}

}  // namespace octile
