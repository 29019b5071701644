#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "octile/plan.h"

namespace octile {

/// Extremes and moments of each channel of a tensor, the same for any order of calls. Not thread-safe.
class ChannelSketch {
 public:
  /// `axis` may be negative.
  explicit ChannelSketch(int axis = 1);

  /// If the number of channels changes between calls, or a value is not finite, the sketch stops being usable.
  void add(std::span<const float> values, std::span<const std::int64_t> shape);
  void merge(const ChannelSketch& other);

  int axis() const;
  /// False before the first values, too.
  bool usable() const;
  std::vector<Range> extremes() const;
  std::vector<float> means() const;
  std::vector<float> variances() const;
};

}  // namespace octile
