#pragma once

// JSON as people edit it: with comments, and in any encoding that `decode_text` takes.

#include <cstddef>
#include <exception>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace octile {

inline constexpr std::size_t kDeepestJson = 16;

/// From a file's bytes. Refuses a repeated key and deep nesting. Errors give the cause without the file's name.
nlohmann::json parse_json(std::string_view bytes);

/// Turns an error of the JSON parser into an input error with a remedy.
[[noreturn]] void fail_json(const std::exception& error);

}  // namespace octile
