#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace octile::cli {

std::string utf8(const std::filesystem::path& path);
std::filesystem::path path_from_utf8(std::string_view name);

/// Spells out control characters other than line breaks as \u001b, and replaces what is not UTF-8. JSON stays JSON.
std::string for_terminal(std::string_view text);

/// A JSON string, with its quotes.
std::string json_string(std::string_view text);
/// A non-empty JSON object with one more member, at its start.
std::string with_member(std::string object, std::string_view key, std::string_view json_value);

/// To standard output, ending in a line break. Throws if it cannot be written.
void print(std::string_view text);
/// "octile: <label>: <message>" to standard error.
void print_message(std::string_view label, std::string_view message);

}  // namespace octile::cli
