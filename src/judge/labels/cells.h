#pragma once

// Tables of text as spreadsheets save them and people type them.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace octile::judging {

struct TableRow {
  std::size_t line = 0;  ///< from 1
  std::vector<std::string> cells;
};

/// Splits at tabs, semicolons, commas or bars, whichever most lines have, and else at spaces. Cells are unquoted and
/// trimmed. Empty rows and comments are left out.
std::vector<TableRow> table_rows_of(std::string_view content);

/// Whether it ends as the name of a file does: in a dot and a few letters.
bool looks_like_file(std::string_view cell);

/// With a decimal point or comma, or an exponent.
std::optional<double> number_in(std::string_view cell);

}  // namespace octile::judging
