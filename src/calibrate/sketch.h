#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "octile/plan.h"

namespace octile {

/// A fixed-size summary of a tensor's values. It is bit-identical for any order or grouping of them. Not thread-safe.
class Sketch {
 public:
  /// Values in [low, high).
  struct Bin {
    float low = 0;
    float high = 0;
    std::uint64_t count = 0;
  };

  /// Without a histogram it keeps only extremes and counts, which is all that min-max needs, and is faster.
  explicit Sketch(bool histogram = true);

  void add(std::span<const float> values);
  void merge(const Sketch& other);

  bool has_histogram() const;
  /// Of finite values.
  std::uint64_t count() const;
  std::uint64_t zeros() const;
  std::uint64_t non_finite() const;
  /// Of finite values; {0, 0} if there are none.
  Range extremes() const;
  /// The bins that hold anything, ascending, cut to the extremes. Exact zeros are in none.
  std::vector<Bin> bins() const;
  /// The most memory that one takes.
  static std::size_t most_bytes(bool histogram);
};

}  // namespace octile
