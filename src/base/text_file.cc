#include "base/text_file.h"

#include <utf8/checked.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <iterator>

#include "base/fail.h"
#include "base/text.h"

namespace octile {
namespace {

std::string utf8_from_utf16(std::string_view bytes, bool big_endian, std::string_view label) {
  std::u16string units(bytes.size() / 2, u'\0');
  for (std::size_t i = 0; i < units.size(); ++i) {
    const auto high = static_cast<unsigned char>(bytes[2 * i + (big_endian ? 0 : 1)]);
    const auto low = static_cast<unsigned char>(bytes[2 * i + (big_endian ? 1 : 0)]);
    units[i] = static_cast<char16_t>(high << 8 | low);
  }
  std::string content;
  try {
    ::utf8::utf16to8(units.begin(), units.end(), std::back_inserter(content));
  } catch (const ::utf8::exception&) {
    fail_input("{} is damaged UTF-16 text. Save it as UTF-8", label);
  }
  return content;
}

}  // namespace

std::string decode_text(std::string_view bytes, std::string_view label, InvalidText invalid) {
  const bool wide = bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff");
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.remove_prefix(3);
  std::string content = wide ? utf8_from_utf16(bytes.substr(2), bytes.front() == '\xfe', label) : std::string(bytes);
  if (content.find('\0') != std::string::npos) {
    fail_input("{} holds NUL bytes, so it is not UTF-8 text. If it is text, save it as UTF-8", label);
  }
  if (invalid == InvalidText::keep) return content;
  if (const auto bad = ::utf8::find_invalid(content.begin(), content.end()); bad != content.end()) {
    fail_input("{} is not UTF-8 text, at line {}. Save it as UTF-8", label, 1 + std::count(content.begin(), bad, '\n'));
  }
  return content;
}

std::string read_bytes(const std::filesystem::path& path, std::string_view label, std::uint64_t most) {
  const auto require_at_most = [&](std::uint64_t size) {
    if (size > most) fail_input("{} is over the limit of {} for such a file", label, size_text(most));
  };
  std::error_code no_size;
  if (std::filesystem::is_directory(path, no_size)) fail_input("{} is a folder, not a file", label);
  if (const std::uintmax_t size = std::filesystem::file_size(path, no_size); !no_size) require_at_most(size);
  std::ifstream stream(path, std::ios::binary);
  if (!stream) fail_input("{} cannot be opened: {}", label, std::strerror(errno));
  std::string content;
  std::string block(1 << 16, '\0');
  while (stream.read(block.data(), static_cast<std::streamsize>(block.size())).gcount() > 0) {
    content.append(block, 0, static_cast<std::size_t>(stream.gcount()));
    require_at_most(content.size());
  }
  return content;
}

std::string read_text(const std::filesystem::path& path, std::uint64_t most) {
  const std::string label = text("'{}'", octile::utf8(path));
  return decode_text(read_bytes(path, label, most), label);
}

}  // namespace octile
