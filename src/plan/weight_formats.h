#pragma once

// Which weights a draft stores in few bits, and in what format.

#include <cstddef>
#include <vector>

#include "plan/draft.h"

namespace octile {

/// Rows of fewer weights than this are not stored in blocks.
inline constexpr std::size_t kLeastBlockedWidth = 16;
inline constexpr std::size_t kLargestBlock = 256;

inline Precision precision_of(const WeightFormat& format) {
  return format.bits() == 4 ? Precision::weights4 : Precision::weights8;
}

/// The format nearest to the choice that the target takes for this weight.
WeightFormat stored_format(const Graph& graph, const Target& target, const Goal& goal, Use use, const Choice& choice);

/// Gives the draft a weight for each quantized layer. Layers that only store theirs get their format as their reason.
void add_weights(Draft& draft, const Target& target, const Goal& goal);

/// The number of weights in it, if a matrix product reads it in a format of its own, and otherwise 0. The size budget
/// covers only these.
std::size_t budgeted_size(const Graph& graph, const Weight& weight);
double stored_bits(const Graph& graph, const Weight& weight, const WeightFormat& format);

/// Over the weights of matrix products, with their scales, zero points and padding. 0 if there are none.
double average_bits(const Draft& draft);

}  // namespace octile
