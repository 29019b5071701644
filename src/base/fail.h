#pragma once

#include <fmt/base.h>

#include <string>

#include "octile/error.h"

namespace octile {

std::string vtext(fmt::string_view format, fmt::format_args arguments);

/// fmt::format, without the cost of its header in every file.
template <typename... Arguments>
std::string text(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  return vtext(format.str, fmt::vargs<Arguments...>{{arguments...}});
}

template <typename... Arguments>
[[noreturn]] void fail_input(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorKind::input, text(format, std::forward<Arguments>(arguments)...));
}

template <typename... Arguments>
[[noreturn]] void fail_limit(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorKind::limit, text(format, std::forward<Arguments>(arguments)...));
}

template <typename... Arguments>
[[noreturn]] void fail_internal(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorKind::internal, text(format, std::forward<Arguments>(arguments)...));
}

}  // namespace octile
