#include "base/number.h"

#include <cmath>
#include <locale>
#include <sstream>
#include <string>

namespace octile {

std::optional<double> finite_number(std::string_view word) {
  // Streams would skip blanks, and some take hexadecimal digits.
  if (word.find_first_not_of("0123456789+-.eE") != std::string_view::npos) return std::nullopt;
  std::istringstream stream{std::string(word)};
  stream.imbue(std::locale::classic());
  double number = 0;
  return stream >> number && stream.eof() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

}  // namespace octile
