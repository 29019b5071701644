#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "kernels/blocks.h"
#include "octile/plan.h"

namespace octile {

struct FitSettings {
  bool search = false;     ///< also try scales that clip a block's largest weights
  bool emphasise = false;  ///< weigh each weight's error by its size too
  float least_scale = 1e-30F;
};

/// One scale and zero point for each block of each row.
struct Scales {
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  std::vector<float> errors;  ///< for each row: the weighted squared error of the nearest codes
};

/// How a weight is stored. A signed type has no zero points.
struct WeightFormat {
  DataType type = DataType::int8;
  Granularity granularity = Granularity::channel;
  std::size_t block = 0;     ///< for Granularity::block
  std::int32_t limit = 0;    ///< keeps the codes within plus and minus this; 0 for all of the type's codes
  bool half_scales = false;  ///< the scales are stored as float16

  int bits() const { return bits_of(type); }
  bool symmetric() const;
  /// The weights that share a scale in a row of that width.
  std::size_t block_in(std::size_t width) const { return granularity == Granularity::block ? block : width; }
  /// For a matrix, with its scales, zero points and padding.
  double stored_bits(std::size_t rows, std::size_t width) const;
  std::string describe() const;
  /// A weight's quantizer in this format, with no scales yet.
  Quantizer quantizer(int axis) const;
  BlockGrid grid(const FitSettings& settings) const;
  /// Chooses the scales of some rows. `importance` weighs the errors, and has one entry for each column.
  Scales fit(std::span<const float> rows, std::span<const float> importance, const FitSettings& settings) const;

  bool operator==(const WeightFormat&) const = default;
};

}  // namespace octile
