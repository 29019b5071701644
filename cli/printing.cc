#include "printing.h"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "octile/error.h"

namespace octile::cli {
namespace {

struct Character {
  char32_t code = 0;
  std::size_t length = 0;  ///< 0 if the bytes are not UTF-8
};

Character first_character(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80) return {lead, 1};
  const std::size_t length = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return {};
  char32_t code = lead & (0x7FU >> length);
  for (std::size_t i = 1; i < length; ++i) {
    const auto next = static_cast<unsigned char>(text[i]);
    if ((next & 0xC0U) != 0x80) return {};
    code = code << 6U | (next & 0x3FU);
  }
  const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
  if (overlong || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) return {};
  return {code, length};
}

}  // namespace

std::string utf8(const std::filesystem::path& path) {
  const std::u8string name = path.u8string();
  return {name.begin(), name.end()};
}

std::filesystem::path path_from_utf8(std::string_view name) { return std::u8string(name.begin(), name.end()); }

std::string for_terminal(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string result;
  while (!text.empty()) {
    const auto [code, length] = first_character(text);
    if (length == 0) {
      result += "\xEF\xBF\xBD";
    } else if ((code < 0x20 && code != '\n') || (code >= 0x7F && code < 0xA0)) {
      result += std::string("\\u00") + kDigits[code >> 4U] + kDigits[code & 0xFU];
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result;
}

std::string json_string(std::string_view text) {
  std::string escaped = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return for_terminal(escaped) + '"';
}

std::string with_member(std::string object, std::string_view key, std::string_view json_value) {
  return object.insert(object.find('{') + 1, "\n  " + json_string(key) + ": " + std::string(json_value) + ",");
}

void print(std::string_view text) {
  std::string safe = for_terminal(text);
  if (!safe.ends_with('\n')) safe += '\n';
  const bool written = std::fwrite(safe.data(), 1, safe.size(), stdout) == safe.size() && std::fflush(stdout) == 0;
  // A reader that has seen enough, such as head, is no failure.
  if (written || errno == EPIPE) return;
  throw Error(ErrorKind::limit, std::string("cannot write to standard output: ") + std::strerror(errno));
}

void print_message(std::string_view label, std::string_view message) {
  const std::string line = "octile: " + std::string(label) + ": " + for_terminal(message) + '\n';
  std::fputs(line.c_str(), stderr);
}

}  // namespace octile::cli
