#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "emit/writer.h"

namespace octile {

/// A site's codes and parameters, with one row for each output or table entry, however the weight is stored.
struct CodeRows {
  std::size_t rows = 0, width = 0;
  std::size_t block = 0, blocks = 0;  ///< a whole row, and 1, unless the quantizer has blocks
  int bits = 8;
  bool is_signed = false;
  bool spill = false;                     ///< the codes were in a file, so what is made of them should be too
  Tensor codes;                           ///< one a byte
  Tensor scales;                          ///< [rows, blocks]
  std::vector<std::uint8_t> zero_points;  ///< likewise, wrapped to a byte; empty if all are 0 and the type is signed

  /// Adds a constant that was made of these.
  ValueId store(Graph& graph, const std::string& name, const Tensor& tensor) const;
};

/// Takes the nearest codes if the site has none. Throws if the plan does not fit the weight.
CodeRows code_rows(const Writer& writer, const Site& site);

}  // namespace octile
