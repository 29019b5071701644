#include "judge/labels/cells.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <locale>
#include <sstream>

namespace octile::judging {
namespace {

std::string_view without_blanks(std::string_view word) {
  for (std::size_t before = 0; before != word.size();) {
    before = word.size();
    for (const std::string_view blank : {" ", "\t", "\x1a", "\xc2\xa0", "\xef\xbb\xbf", "\xe2\x80\x8b"}) {
      if (word.starts_with(blank)) word.remove_prefix(blank.size());
      if (word.ends_with(blank)) word.remove_suffix(blank.size());
    }
  }
  return word;
}

/// Takes a row off the front of `rest`. A quoted cell may hold separators, doubled quotes and line breaks.
std::vector<std::string> take_row(std::string_view& rest, char separator, std::size_t& lines) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  std::size_t at = 0;
  for (; at < rest.size() && (quoted || (rest[at] != '\n' && rest[at] != '\r')); ++at) {
    const char letter = rest[at];
    if (letter == '"' && quoted && rest.substr(at + 1).starts_with('"')) {
      cells.back() += rest[at++];
    } else if (letter == '"' && (quoted || without_blanks(cells.back()).empty())) {
      quoted = !quoted;
    } else if (!quoted && (letter == separator || (separator == ' ' && letter == '\t'))) {
      cells.emplace_back();
    } else {
      cells.back() += letter;
      lines += letter == '\n' ? 1 : 0;
    }
  }
  rest.remove_prefix(std::min(at + (rest.substr(at).starts_with("\r\n") ? 2 : 1), rest.size()));
  ++lines;
  for (std::string& cell : cells) cell = std::string(without_blanks(cell));
  return cells;
}

/// A name with spaces runs from the start of the line, or from a class that comes first, up to its ending.
void rejoin_name(std::vector<std::string>& words) {
  std::erase(words, "");
  const auto last = std::ranges::find_if(words, looks_like_file);
  if (last == words.end() || last == words.begin()) return;
  const auto first = words.begin() + (last + 1 == words.end() && number_in(words.front()) ? 1 : 0);
  for (auto word = first + 1; word <= last; ++word) *first += " " + *word;
  words.erase(first + 1, last + 1);
}

std::vector<TableRow> rows_split_at(std::string_view content, char separator, std::size_t most) {
  std::vector<TableRow> rows;
  for (std::size_t lines = 0; !content.empty() && rows.size() < most;) {
    TableRow row{lines + 1, take_row(content, separator, lines)};
    if (separator == ' ') rejoin_name(row.cells);
    const bool blank = std::ranges::count(row.cells, "") == std::ssize(row.cells);
    if (blank || (row.cells.front().starts_with('#') && !looks_like_file(row.cells.front()))) continue;
    rows.push_back(std::move(row));
  }
  return rows;
}

}  // namespace

std::vector<TableRow> table_rows_of(std::string_view content) {
  constexpr std::size_t kRowsTried = 200;
  char chosen = ' ';
  std::ptrdiff_t most = 0;
  for (const char separator : {'\t', ';', '|', ','}) {
    const std::vector<TableRow> rows = rows_split_at(content, separator, kRowsTried);
    const auto split = std::ranges::count_if(rows, [](const TableRow& row) { return row.cells.size() > 1; });
    if (split <= most || 2 * split < std::ssize(rows)) continue;
    chosen = separator;
    most = split;
  }
  std::vector<TableRow> rows = rows_split_at(content, chosen, std::string_view::npos);
  for (TableRow& row : rows) {
    while (row.cells.back().empty()) row.cells.pop_back();
  }
  return rows;
}

bool looks_like_file(std::string_view cell) {
  const std::size_t dot = cell.rfind('.');
  if (dot == std::string_view::npos || dot == 0 || cell.size() - dot < 3 || cell.size() - dot > 5) return false;
  return std::ranges::all_of(cell.substr(dot + 1), [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

std::optional<double> number_in(std::string_view cell) {
  std::string spelt(cell);
  std::ranges::replace(spelt, ',', '.');
  std::istringstream stream(spelt);
  stream.imbue(std::locale::classic());
  double value = 0;
  return stream >> value && stream.eof() && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

}  // namespace octile::judging
