#include "judge/detect/columns.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {
namespace {

constexpr std::int64_t kRowsStudied = 1024;
/// Boxes in shares of the input may overhang it, but not by this much on average.
constexpr double kLargestShare = 2;

}  // namespace

Columns columns_of(const Clues& clues, std::size_t output, int axis) {
  const Shape& shape = clues.shape(output);
  const std::int64_t width = axis < 0 ? 1 : shape[axis];
  return {output, shape.size(), axis, width, 0, width};
}

Table::Table(const Columns& from, const Outputs& outputs, std::int64_t image, std::int64_t images)
    : columns(from.count) {
  const Tensor& tensor = outputs[from.output];
  const Shape& shape = tensor.shape();
  if (tensor.size() == 0 || shape.size() != from.rank || (from.axis >= 0 && shape[from.axis] != from.width)) return;
  rows = static_cast<std::int64_t>(tensor.size()) / from.width / images;
  const bool transposed = from.axis >= 0 && element_count(std::span(shape).subspan(from.axis + 1)) > 1;
  row_step = transposed ? 1 : from.width;
  column_step = transposed ? rows : 1;
  values = tensor.values<float>().data() + image * rows * from.width + from.first * column_step;
}

void for_studied_rows(const Clues& clues, const Columns& columns,
                      const std::function<void(const Table&, std::int64_t)>& visit) {
  for (const Outputs& outputs : clues.references) {
    const Shape& shape = outputs[columns.output].shape();
    const bool batched = shape.size() >= 3 && columns.axis != 0;
    const Table table(columns, outputs, 0, batched ? shape.front() : 1);
    for (std::int64_t row = 0; row < table.rows; row += (table.rows / kRowsStudied) | 1) visit(table, row);
  }
}

double share_of_rows(const Clues& clues, const Columns& columns,
                     const std::function<bool(const Table&, std::int64_t)>& holds) {
  Fraction rows;
  for_studied_rows(clues, columns, [&](const Table& table, std::int64_t row) {
    rows = {rows.above + (holds(table, row) ? 1 : 0), rows.below + 1};
  });
  return rows.below > 0 ? rows.above / rows.below : 1;
}

std::vector<ColumnFacts> column_facts(const Clues& clues, const Columns& columns) {
  std::vector<ColumnFacts> all(columns.count);
  double rows = 0;
  for_studied_rows(clues, columns, [&](const Table& table, std::int64_t row) {
    rows += 1;
    for (std::int64_t column = 0; column < table.columns; ++column) {
      ColumnFacts& facts = all[column];
      const double value = table.at(row, column);
      facts.low = rows == 1 ? value : std::min(facts.low, value);
      facts.high = rows == 1 ? value : std::max(facts.high, value);
      facts.mean += (value - facts.mean) / rows;
      facts.mean_square += (value * value - facts.mean_square) / rows;
      facts.whole &= value == std::floor(value);
    }
  });
  return all;
}

BoxForm box_form(const Clues& clues, const Columns& boxes) {
  const double ordered = share_of_rows(clues, boxes, [](const Table& table, std::int64_t row) {
    return table.at(row, 2) >= table.at(row, 0) && table.at(row, 3) >= table.at(row, 1);
  });
  double power = 0;
  for (const ColumnFacts& facts : column_facts(clues, boxes)) power += facts.mean_square / 4;
  return {ordered > 0.95 ? BoxForm::Order::corners : BoxForm::Order::centre_and_size,
          power == 0 || std::sqrt(power) > kLargestShare};
}

Box read_box(const Table& boxes, std::int64_t row, BoxForm form, ImageSize frame) {
  double a = boxes.at(row, 0), b = boxes.at(row, 1), c = boxes.at(row, 2), d = boxes.at(row, 3);
  if (form.order == BoxForm::Order::corners_y_first) {
    std::swap(a, b);
    std::swap(c, d);
  }
  const double across = form.in_pixels ? frame.width : 1, down = form.in_pixels ? frame.height : 1;
  if (form.order != BoxForm::Order::centre_and_size) return {a / across, b / down, c / across, d / down};
  const double half_width = std::abs(c) / 2, half_height = std::abs(d) / 2;
  return {(a - half_width) / across, (b - half_height) / down, (a + half_width) / across, (b + half_height) / down};
}

std::vector<OutputPart> named_runs(int axis, const std::vector<std::pair<std::string, std::int64_t>>& runs) {
  std::vector<OutputPart> parts;
  std::int64_t first = 0;
  for (const auto& [name, count] : runs) {
    if (count > 0) parts.push_back({name, axis, first, count});
    first += count;
  }
  return parts;
}

}  // namespace octile::judging
