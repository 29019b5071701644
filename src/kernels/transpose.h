#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace octile {

/// to[column][row] = from[row][column], for elements of type T. Strides count elements, and `from` need not be aligned.
template <typename T>
void transpose(const void* from, std::size_t from_stride, T* to, std::size_t to_stride, std::size_t rows,
               std::size_t columns) {
  // Few enough rows to stay in the cache even where the stride is a power of two.
  constexpr std::size_t kRows = 8, kColumns = 256;
  const auto* bytes = static_cast<const std::byte*>(from);
  for (std::size_t left = 0; left < columns; left += kColumns) {
    const std::size_t right = std::min(columns, left + kColumns);
    for (std::size_t top = 0; top < rows; top += kRows) {
      const std::size_t bottom = std::min(rows, top + kRows);
      for (std::size_t column = left; column < right; ++column) {
        for (std::size_t row = top; row < bottom; ++row)
          std::memcpy(to + (column * to_stride) + row, bytes + (((row * from_stride) + column) * sizeof(T)), sizeof(T));
      }
    }
  }
}

}  // namespace octile
