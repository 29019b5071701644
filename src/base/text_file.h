#pragma once

// Every text file that users write or edit is decoded here.

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace octile {

inline constexpr std::uint64_t kMostTextBytes = 1'000'000'000;

/// What becomes of bytes that are not UTF-8. `keep` is for a parser that ignores parts of the text, such as comments,
/// and checks the rest itself.
enum class InvalidText { refuse, keep };

/// UTF-8 without a byte order mark, from UTF-8 or from UTF-16 that has such a mark. `label` is the subject of an
/// error's sentence, such as "'labels.csv'" or "it".
std::string decode_text(std::string_view bytes, std::string_view label, InvalidText invalid = InvalidText::refuse);

/// All bytes of a file or a pipe. `label` is as above.
std::string read_bytes(const std::filesystem::path& path, std::string_view label, std::uint64_t most = kMostTextBytes);

/// A file's decoded text. Errors name the file.
std::string read_text(const std::filesystem::path& path, std::uint64_t most = kMostTextBytes);

}  // namespace octile
