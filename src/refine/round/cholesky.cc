#include <algorithm>
#include <array>
#include <cmath>

#include "refine/measure/triangle.h"

namespace octile {
namespace {

constexpr std::size_t kColumnBatch = 16;
constexpr float kLeastPivot = 1e-6F;  // of the diagonal entry that it came from

/// Takes from `count` rows of a panel what rows [from, row) of the factor explain.
void eliminate(Triangle matrix, std::size_t panel, std::size_t row, std::size_t count, std::size_t from) {
  const std::size_t stride = matrix.stride(panel);
  const Factor column{&matrix.at(from, row), 1, matrix.stride(row / kPanel * kPanel)};
  multiply_add(&matrix.at(row, panel), -1, column, &matrix.at(from, panel), {count, stride, row - from});
}

bool factor_panel(Triangle matrix, std::size_t panel) {
  const std::size_t columns = matrix.columns(panel), rows = panel + columns;
  std::array<float, kPanel> diagonal{};
  for (std::size_t i = 0; i < columns; ++i) diagonal[i] = matrix.at(panel + i, panel + i);

  for (std::size_t top = 0; top < rows; top += kColumnBatch) {
    const std::size_t bottom = std::min(top + kColumnBatch, rows);
    eliminate(matrix, panel, top, bottom - top, 0);
    for (std::size_t row = top; row < bottom; ++row) {
      eliminate(matrix, panel, row, 1, top);
      float* entries = &matrix.at(row, panel);
      float pivot = matrix.at(row, row);
      if (row >= panel) {
        if (!(pivot > kLeastPivot * std::abs(diagonal[row - panel]))) return false;
        pivot = std::sqrt(pivot);
        std::fill_n(entries, row - panel, 0.0F);
      }
      const float inverse = 1 / pivot;
      for (std::size_t i = 0; i < columns; ++i) entries[i] *= inverse;
    }
  }
  return true;
}

}  // namespace

bool factor_cholesky(Triangle matrix) {
  for (std::size_t panel = 0; panel < matrix.size; panel += kPanel) {
    if (!factor_panel(matrix, panel)) return false;
  }
  return true;
}

}  // namespace octile
