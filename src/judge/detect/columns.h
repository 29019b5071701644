#pragma once

// A detector's output as a table, with a row for each candidate.

#include <cstdint>
#include <functional>
#include <vector>

#include "judge/detect/boxes.h"
#include "judge/task_judge.h"

namespace octile::judging {

/// Some neighbouring columns of an output.
struct Columns {
  Columns part(std::int64_t from, std::int64_t size) const { return {output, rank, axis, width, first + from, size}; }
  Claim claim() const { return {.output = output, .rank = rank, .axis = axis, .size = width}; }

  std::size_t output = 0, rank = 0;
  int axis = -1;           ///< that runs over the columns; none if the output is a single column
  std::int64_t width = 1;  ///< of that axis
  std::int64_t first = 0, count = 0;
};

/// All the columns along an axis of an output.
Columns columns_of(const Clues& clues, std::size_t output, int axis);

/// The values of some columns, for one image of a batch.
struct Table {
  Table() = default;
  Table(const Columns& columns, const Outputs& outputs, std::int64_t image, std::int64_t images);

  float at(std::int64_t row, std::int64_t column) const { return values[row * row_step + column * column_step]; }

  const float* values = nullptr;
  std::int64_t rows = 0, columns = 0, row_step = 0, column_step = 0;
};

/// Calls `visit` for an even spread of the rows of each studied sample's first image.
void for_studied_rows(const Clues& clues, const Columns& columns,
                      const std::function<void(const Table&, std::int64_t row)>& visit);
/// The share of those rows of which `holds` is true. 1 if there are none.
double share_of_rows(const Clues& clues, const Columns& columns,
                     const std::function<bool(const Table&, std::int64_t row)>& holds);

struct ColumnFacts {
  bool is_probability() const { return low >= 0 && high <= 1; }

  double low = 0, high = 0, mean = 0, mean_square = 0;
  bool whole = true;  ///< every value is a whole number
};

std::vector<ColumnFacts> column_facts(const Clues& clues, const Columns& columns);

/// How four columns spell a box.
struct BoxForm {
  enum class Order { centre_and_size, corners, corners_y_first };

  Order order = Order::centre_and_size;
  bool in_pixels = true;  ///< otherwise in shares of the input
};

/// Corners are told by their order, and shares by their size.
BoxForm box_form(const Clues& clues, const Columns& boxes);
/// In shares of the input, whose size is `frame`.
Box read_box(const Table& boxes, std::int64_t row, BoxForm form, ImageSize frame);

/// Slices of an output under these names. Empty runs are left out.
std::vector<OutputPart> named_runs(int axis, const std::vector<std::pair<std::string, std::int64_t>>& runs);

}  // namespace octile::judging
