#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "graph/layers.h"

namespace octile {

/// The inputs behind a sample of a layer's outputs, a batch at a time. A patch times a row of `to_rows` is an output.
class Patches {
 public:
  static constexpr std::size_t kBatch = 128;

  /// Takes one position at random from each of `most` equal runs of the output, or all in order if there are no more.
  Patches(const Layer& layer, const Node& node, std::span<const float> input, std::span<const std::int64_t> shape,
          std::size_t most, std::uint64_t seed);

  /// Moves to the next batch. False after the last.
  bool next();
  /// The patches in this batch.
  std::size_t size() const { return size_; }
  /// Writes `count` columns of the batch as a panel. Columns are numbered over all groups.
  void gather(std::size_t first, std::size_t count, float* panel) const;

 private:
  struct Axis {
    std::int64_t input = 1, output = 1, kernel = 1, stride = 1, dilation = 1, pad = 0;
  };

  static std::vector<Axis> axes_of(const Layer& layer, const Node& node, std::span<const std::int64_t> shape);
  std::size_t position_of(std::size_t index) const;
  void locate(std::size_t position, std::size_t slot);

  const float* input_;
  bool transposed_;
  std::size_t taps_;
  std::uint64_t seed_;
  std::vector<Axis> axes_;
  std::size_t channel_stride_ = 1, item_stride_ = 1;
  std::size_t positions_ = 0, chosen_ = 0, done_ = 0, size_ = 0;
  std::vector<std::int64_t> offsets_;  ///< for each tap, `kBatch` places in channel 0; negative for padding
};

}  // namespace octile
