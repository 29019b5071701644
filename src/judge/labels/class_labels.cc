#include "judge/labels/class_labels.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "base/text_file.h"
#include "data/arrays/array_file.h"
#include "graph/convert.h"
#include "judge/labels/cells.h"
#include "judge/labels/matching.h"

namespace octile::judging {
namespace {

/// A class as it was written, and where.
struct WrittenClass {
  std::string word, place;
};

int checked_class(double number, const WrittenClass& written, const ClassSet& known) {
  const double limit = known.count > 0 ? static_cast<double>(known.count) : 1e9;
  if (number >= 0 && number < limit && number == std::floor(number)) return static_cast<int>(number);
  fail_input("{} gives the class '{}', but classes are whole numbers from 0{}", written.place, written.word,
             known.count > 0 ? text(" to {}", known.count - 1) : "");
}

/// Numbers are themselves. Names go by the model's metadata, or else by their sorted order, as in torchvision.
std::vector<int> class_numbers(std::span<const WrittenClass> all, const ClassSet& known) {
  const auto numbers =
      std::ranges::count_if(all, [](const WrittenClass& each) { return number_in(each.word).has_value(); });
  const bool numbered = 2 * numbers > std::ssize(all);
  std::map<std::string, int> named;
  std::set<std::string> words;
  for (std::size_t i = 0; i < known.names.size(); ++i) named.emplace(lower_case(known.names[i]), static_cast<int>(i));
  for (const WrittenClass& each : all) words.insert(each.word);
  const bool by_metadata =
      std::ranges::all_of(words, [&](const std::string& word) { return named.contains(lower_case(word)); });
  std::map<std::string, int> sorted;
  for (const std::string& word : words) sorted.emplace(word, static_cast<int>(sorted.size()));

  std::vector<int> classes;
  for (const WrittenClass& each : all) {
    if (each.word.empty()) fail_input("{} gives no class. Add one, or remove the line", each.place);
    if (by_metadata && !numbered) {
      classes.push_back(named.at(lower_case(each.word)));
    } else if (numbered) {
      const bool grouped = each.word.ends_with(",000") || (each.word.ends_with(".000") && known.count > 1000);
      if (grouped && !each.word.starts_with('0'))
        fail_input("{} gives the class '{}', which could be thousands or a decimal. Write digits alone", each.place,
                   each.word);
      classes.push_back(checked_class(number_in(each.word).value_or(-1), each, known));
    } else if (words.size() == known.count) {
      classes.push_back(sorted.at(each.word));
    } else if (!named.contains(lower_case(each.word))) {
      fail_input(
          "{} gives the class '{}', which the model's metadata does not name. Sorting the names numbers them only "
          "if all of the model's classes occur, and {} do. Give classes as numbers from 0",
          each.place, each.word, words.size());
    }
  }
  return classes;
}

ClassLabels from_class_folders(const std::filesystem::path& root, const ClassSet& known, const Monitor& monitor) {
  ClassLabels labels;
  std::vector<WrittenClass> written;
  for (const std::filesystem::path& file : files_under(root, monitor)) {
    const std::filesystem::path inside = file.lexically_relative(root);
    if (!inside.has_parent_path()) continue;
    labels.files.push_back(utf8(inside));
    written.push_back({utf8(*inside.begin()), text("the folder '{}'", utf8(root / *inside.begin()))});
  }
  if (written.empty()) fail_input("--labels '{}' holds no folder of samples for any class", utf8(root));
  labels.classes = class_numbers(written, known);
  return labels;
}

ClassLabels from_class_array(const std::filesystem::path& path, const ClassSet& known) {
  Tensor array;
  try {
    ArrayFile file(path);
    if (file.arrays().size() != 1)
      fail_input("it holds {}. Save the classes alone", counted(file.arrays().size(), "numeric array"));
    array = file.arrays().front().read();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    fail_input("cannot read --labels '{}': {}", utf8(path), error.what());
  }
  const std::vector<float> values = to_floats(array);
  const std::size_t width = array.shape().size() == 2 ? static_cast<std::size_t>(array.shape()[1]) : 1;
  if (array.shape().size() > 2 || width == 0 || (width > 1 && width != known.count)) {
    fail_input("--labels '{}' has the shape {}. Give a class for each sample, or a one-hot row of {}", utf8(path),
               shape_text(array.shape()), known.count);
  }
  ClassLabels labels;
  for (std::size_t at = 0; at < values.size(); at += width) {
    const std::span<const float> row = std::span(values).subspan(at, width);
    const double number = width == 1 ? row[0] : static_cast<double>(std::ranges::max_element(row) - row.begin());
    labels.classes.push_back(
        checked_class(number, {text("{}", number), text("row {} of '{}'", at / width, utf8(path))}, known));
  }
  return labels;
}

const std::string& cell_of(const TableRow& row, std::size_t column) {
  static const std::string kEmpty;
  return column < row.cells.size() ? row.cells[column] : kEmpty;
}

bool is_class_heading(const std::string& cell) {
  std::string letters = lower_case(cell);
  std::erase_if(letters, [](char letter) { return letter < 'a' || letter > 'z'; });
  return std::ranges::any_of(std::initializer_list<std::string_view>{"label", "class", "target", "category"},
                             [&](std::string_view word) { return letters.starts_with(word); }) ||
         letters == "y";
}

/// A table of files and classes, or of classes alone.
class ClassTable {
 public:
  explicit ClassTable(const std::filesystem::path& path) : name_(utf8(path)), rows_(table_rows_of(read_text(path))) {
    if (rows_.empty()) fail_input("--labels '{}' is empty. Put a file and its class on each line", name_);
    for (std::size_t column = 0; column < width() && !files_; ++column) {
      if (share_of_cells(column, looks_like_file) >= 0.5) files_ = column;
    }
    drop_all_but_samples();
    classes_ = class_column();
    // Beside a class, a column of words holds names without their endings. Sentences are the samples themselves.
    for (std::size_t column = 0; column < width() && !files_; ++column) {
      if (column != classes_ && !counts_rows(column) && share_of_cells(column, is_sentence) < 0.5) files_ = column;
    }
  }

  ClassLabels labels(const ClassSet& known) const {
    ClassLabels labels;
    std::vector<WrittenClass> written;
    for (const TableRow& row : rows_) {
      if (files_) labels.files.push_back(cell_of(row, *files_));
      written.push_back({cell_of(row, classes_), text("line {} of '{}'", row.line, name_)});
    }
    labels.classes = class_numbers(written, known);
    return labels;
  }

 private:
  static bool is_number(const std::string& cell) { return number_in(cell).has_value(); }
  static bool is_sentence(const std::string& cell) { return std::ranges::count(cell, ' ') > 2; }

  std::size_t width() const {
    std::size_t most = 0;
    for (const TableRow& row : rows_) most = std::max(most, row.cells.size());
    return most;
  }
  template <typename Holds>
  double share_of_cells(std::size_t column, Holds holds) const {
    const auto count = std::ranges::count_if(rows_, [&](const TableRow& row) { return holds(cell_of(row, column)); });
    return static_cast<double>(count) / static_cast<double>(rows_.size());
  }
  /// As the index that pandas writes does.
  bool counts_rows(std::size_t column) const {
    const double first = number_in(cell_of(rows_.front(), column)).value_or(-1);
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      if (number_in(cell_of(rows_[i], column)) != first + static_cast<double>(i)) return false;
    }
    return first == 0 || first == 1;
  }

  /// Titles, headings and totals name no file. In a list without files, what comes before the first number goes.
  void drop_all_but_samples() {
    const auto is_heading = [](const TableRow& row) { return std::ranges::any_of(row.cells, is_class_heading); };
    const auto is_sample = [&](const TableRow& row) {
      return files_ ? looks_like_file(cell_of(row, *files_)) && (row.cells.size() > 1 || width_ == 1)
                    : is_number(row.cells.back());
    };
    width_ = width();
    auto first = std::ranges::find_if(rows_, is_sample);
    if (first == rows_.end()) first = rows_.begin() + (is_heading(rows_.front()) ? 1 : 0);
    for (auto row = rows_.begin(); row != first; ++row) {
      if (is_heading(*row)) heading_ = *row;
    }
    rows_.erase(rows_.begin(), first);
    if (files_) std::erase_if(rows_, [&](const TableRow& row) { return !looks_like_file(cell_of(row, *files_)); });
    if (rows_.empty()) fail_input("--labels '{}' holds no line with a file and its class", name_);
  }

  /// A heading decides, then numbers before words, and then what does not merely count the rows.
  std::size_t class_column() const {
    std::vector<std::size_t> columns;
    for (std::size_t column = 0; column < width(); ++column) {
      if (column != files_ && share_of_cells(column, [](const std::string& cell) { return !cell.empty(); }) > 0.5)
        columns.push_back(column);
    }
    const auto prefer = [&](auto holds) {
      if (std::ranges::any_of(columns, holds)) std::erase_if(columns, std::not_fn(holds));
    };
    prefer([&](std::size_t column) { return is_class_heading(cell_of(heading_, column)); });
    prefer([&](std::size_t column) { return !counts_rows(column) || rows_.size() < 3; });
    prefer([&](std::size_t column) { return share_of_cells(column, is_number) > 0.5; });
    prefer([&](std::size_t column) { return !counts_rows(column); });
    if (columns.empty())
      fail_input("--labels '{}' has no column of classes. Put a file and its class on each line", name_);
    if (columns.size() > 1) {
      fail_input(
          "columns {} and {} of --labels '{}' could both hold the classes. Add a first line that calls one 'label'",
          columns[0] + 1, columns[1] + 1, name_);
    }
    return columns.front();
  }

  std::string name_;
  std::vector<TableRow> rows_;
  TableRow heading_;
  std::optional<std::size_t> files_;
  std::size_t classes_ = 0, width_ = 0;
};

}  // namespace

ClassLabels read_class_labels(const std::filesystem::path& path, const ClassSet& known, const Monitor& monitor) {
  if (std::filesystem::is_directory(path)) return from_class_folders(path, known, monitor);
  const std::string ending = ending_of(path);
  if (ending == ".npy" || ending == ".npz") return from_class_array(path, known);
  if (ending == ".json" || ending == ".xlsx") {
    fail_input(
        "the model is a classifier, and --labels '{}' is no list of classes. Give a CSV file of files and classes, "
        "or name another task with --task",
        utf8(path));
  }
  return ClassTable(path).labels(known);
}

}  // namespace octile::judging
