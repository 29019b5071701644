#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/layers.h"
#include "kernels/matrix.h"
#include "refine/measure/triangle.h"

namespace octile {

class Patches;
struct CodedPanel;

/// The Hessian of a layer's squared output error with respect to its weights, held as the means and covariances of a
/// layer's input patches, for each group. Covariances are kept in diagonal blocks of at most `block` columns, made of
/// whole channels, which bounds memory and time for wide layers. Not thread-safe.
class Hessian {
 public:
  /// Columns of a group's patches.
  struct Block {
    std::size_t first = 0;
    std::size_t size = 0;
  };

  /// With a `unit`, blocks start at multiples of that in place of whole channels.
  Hessian(const Layer& layer, std::size_t block, std::size_t unit = 0);

  /// Adds the patches behind at most `positions` of the layer's outputs, padding included, chosen by `seed`.
  void add(const Node& node, std::span<const float> input, std::span<const std::int64_t> shape, std::size_t positions,
           std::uint64_t seed);

  /// The patches added so far.
  std::size_t rows() const;
  /// The memory that one takes.
  static std::size_t bytes(const Layer& layer, std::size_t block);

  /// For each column of each group's patches: `groups` runs of `width()`.
  std::vector<float> means() const;
  std::vector<float> variances() const;
  bool fits(const Layer& layer) const { return layer.groups == layer_.groups && layer.width() == layer_.width(); }
  /// The same for every group.
  const std::vector<Block>& blocks() const { return blocks_; }
  /// Fills `out`, which has the block's size, with the covariances of the block's columns taken in `order`.
  void covariance(std::size_t group, std::size_t block, std::span<const std::size_t> order, Triangle out) const;

 private:
  void add_block(const Patches& patches, std::size_t group, std::size_t block, CodedPanel* panels);
  std::size_t start_of(std::size_t group, std::size_t block) const { return (group * starts_.back()) + starts_[block]; }

  Layer layer_;
  std::vector<Block> blocks_;
  std::vector<std::size_t> starts_;  ///< of each block's triangle within a group's, and their end
  std::size_t rows_ = 0;
  // Sums are of each value less its column's origin, an early mean, so that a large mean costs no precision.
  std::vector<float> origins_;
  std::vector<double> sums_;
  AlignedFloats products_;
};

}  // namespace octile
