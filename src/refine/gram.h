#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/layers.h"

namespace octile {

/// Means and covariances of a layer's input patches, for each group. Covariances are kept in diagonal blocks of at
/// most `block` columns, made of whole channels, which bounds memory and time for wide layers. Not thread-safe.
class Gram {
 public:
  Gram(const Layer& layer, std::size_t block);

  /// Adds the patches behind at most `positions` of the layer's outputs, padding included, chosen by `seed`.
  void add(const Node& node, std::span<const float> input, std::span<const std::int64_t> shape, std::size_t positions,
           std::uint64_t seed);

  /// The patches added so far.
  std::size_t rows() const;
  /// The memory that one takes.
  static std::size_t bytes(const Layer& layer, std::size_t block);
};

}  // namespace octile
