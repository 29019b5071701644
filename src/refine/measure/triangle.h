#pragma once

#include <algorithm>
#include <cstddef>

#include "kernels/matrix.h"

namespace octile {

/// A view of the upper triangle of a square matrix. Each run of `kPanel` columns is a panel that reaches down to the
/// diagonal, so the matrix takes little more than half of its square.
template <typename Float>
struct TriangleOf {
  Float* data = nullptr;
  std::size_t size = 0;

  /// The panel that starts at column `first` has this many columns, before padding.
  std::size_t columns(std::size_t first) const { return std::min(kPanel, size - first); }
  std::size_t stride(std::size_t first) const { return padded(columns(first)); }
  Float* panel(std::size_t first) const { return data + (first * (first + kPanel) / 2); }
  /// `row` is not below the panel of `column`.
  Float& at(std::size_t row, std::size_t column) const {
    const std::size_t first = column / kPanel * kPanel;
    return panel(first)[(row * stride(first)) + column - first];
  }

  static std::size_t floats(std::size_t size) {
    const std::size_t whole = size / kPanel * kPanel;
    return (whole * (whole + kPanel) / 2) + (size * padded(size - whole));
  }
};

using Triangle = TriangleOf<float>;

/// Replaces a symmetric H by the upper triangular U for which H = U'U. False, with the matrix spoilt, unless H is
/// positive definite by a margin that floats can be trusted with.
bool factor_cholesky(Triangle matrix);

}  // namespace octile
