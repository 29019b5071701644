#pragma once

// Sums of products of columns, in 16-bit integers. A vector holds twice as many of those as floats, and rounding to 13
// bits changes a covariance far less than the choice of samples does.

#include <cstddef>
#include <cstdint>

#include "kernels/matrix.h"

namespace octile {

/// More rows could overflow a 32-bit sum.
inline constexpr std::size_t kMostGramRows = 128;

/// A panel as integers, with one scale for each column. Each entry holds the codes of two neighbouring rows.
struct CodedPanel {
  alignas(64) std::int32_t pairs[kMostGramRows / 2 * kPanel];
  alignas(64) float scales[kPanel];
  std::size_t depth = 0;    ///< pairs of rows
  std::size_t columns = 0;  ///< padded
};

/// Codes the panel less `origins`, and sets `sums` to the sums of its columns less those. A column that is not finite
/// gets NaN for a scale.
void encode_centred(const float* panel, std::size_t rows, std::size_t columns, const float* origins, float* sums,
                    CodedPanel& coded);

/// c += a' * b for the first `rows` columns of a, where c is a panel as wide as b.
void add_gram(float* c, const CodedPanel& a, std::size_t rows, const CodedPanel& b);

}  // namespace octile
