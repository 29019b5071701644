#pragma once

#include <optional>
#include <string_view>

namespace octile {

/// The finite decimal number that is the whole of `word`, in any locale. It stands in for std::from_chars on a double,
/// which macOS has only from version 26.
std::optional<double> finite_number(std::string_view word);

}  // namespace octile
