#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "octile/plan.h"
#include "octile/tensor.h"

namespace octile {

/// Where the weights of some rows may land: scale * (code - zero point).
struct Grid {
  std::span<const float> scales;              ///< for each row, one for every `block` columns
  std::span<const std::int32_t> zero_points;  ///< empty for all zero
  std::size_t block = 0;                      ///< 0 for the whole row
  std::int32_t lowest = -127;
  std::int32_t highest = 127;
  DataType type = DataType::int8;
};

/// The quantizer's grid, for rows that lie in the order of its scales.
inline Grid grid_of(const Quantizer& quantizer) {
  return {quantizer.scales, quantizer.zero_points, static_cast<std::size_t>(quantizer.block_size),
          quantizer.lowest, quantizer.highest,     quantizer.type};
}

/// Writes the nearest codes of rows of `width` values. Where the grid runs out of scales, they start again.
void round_to_nearest(std::span<const float> rows, std::size_t width, const Grid& grid, std::span<std::byte> codes);

/// The nearest codes of a float32 constant under a per-tensor or per-channel quantizer, in the quantizer's type.
Tensor nearest_codes(const Tensor& constant, const Quantizer& quantizer);

/// The real values that such codes stand for.
std::vector<float> dequantized(const Tensor& codes, const Quantizer& quantizer);

}  // namespace octile
