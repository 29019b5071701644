#pragma once

// Values as people type or paste them.

#include <string_view>

namespace octile {

inline std::string_view without_blanks(std::string_view word) {
  const std::size_t first = word.find_first_not_of(" \t");
  return first == std::string_view::npos ? "" : word.substr(first, word.find_last_not_of(" \t") - first + 1);
}

/// The inside of a Python list or tuple, without a last comma. Any other word stays as it is.
inline std::string_view unbracketed(std::string_view word) {
  const std::string_view whole = without_blanks(word);
  if (!(whole.starts_with('[') && whole.ends_with(']')) && !(whole.starts_with('(') && whole.ends_with(')')))
    return word;
  std::string_view inside = without_blanks(whole.substr(1, whole.size() - 2));
  if (inside.ends_with(',')) inside.remove_suffix(1);
  return inside;
}

}  // namespace octile
