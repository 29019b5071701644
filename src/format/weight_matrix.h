#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// The weight of a matrix product, or a table, seen as one row for each output or entry. Blocks run along the rows.
struct WeightMatrix {
  Tensor stored;
  bool transposed = false;  ///< stored with one column for each output, as MatMul has it

  std::size_t rows() const { return static_cast<std::size_t>(stored.shape()[transposed ? 1 : 0]); }
  std::size_t width() const { return static_cast<std::size_t>(stored.shape()[transposed ? 0 : 1]); }
  /// As many rows as are worth holding at once.
  std::size_t slab() const;
  /// A copy of some rows. The pages of a mapped weight are released afterwards.
  std::vector<float> read(std::size_t first, std::size_t count) const;
};

/// Nothing unless the use is the table of a Gather, or the weight of a MatMul or of a Gemm with a plain first input.
std::optional<WeightMatrix> weight_matrix(const Graph& graph, Use use);

bool have_same_rows(const WeightMatrix& a, const WeightMatrix& b);

}  // namespace octile
