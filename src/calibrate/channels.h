#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "octile/plan.h"

namespace octile {

/// Extremes and moments of each channel of a tensor, the same for any order of calls. Not thread-safe.
class ChannelSketch {
 public:
  /// All that a sketch holds, as a file stores it. The vectors are empty unless it is usable.
  struct State {
    int axis = 1;
    bool spoilt = false;
    std::uint64_t count = 0;  ///< of each channel's values
    std::vector<float> lows, highs;
    std::vector<double> sums, squares;  ///< in slices: see add_exactly
    bool operator==(const State&) const = default;
  };

  /// A channel that is `scale` times one of a usable sketch's, plus `shift`.
  struct Line {
    const ChannelSketch* sketch = nullptr;
    std::size_t channel = 0;
    float scale = 1, shift = 0;
  };

  /// `axis` may be negative.
  explicit ChannelSketch(int axis = 1);
  /// The sketch of a tensor with those channels, of which there must be at least one.
  static ChannelSketch of_lines(int axis, std::span<const Line> lines);

  /// If the number of channels changes between calls, or a value is not finite, the sketch stops being usable.
  void add(std::span<const float> values, std::span<const std::int64_t> shape);
  void merge(const ChannelSketch& other);

  int axis() const;
  /// False before the first values, too.
  bool usable() const;
  std::vector<Range> extremes() const;
  std::vector<float> means() const;
  std::vector<float> variances() const;

  const State& state() const { return state_; }
  /// Nothing if no values could have led to `state`.
  static std::optional<ChannelSketch> restore(State state);
  bool operator==(const ChannelSketch&) const = default;

 private:
  bool expect_channels(std::size_t channels);
  void spoil();
  double average(const std::vector<double>& slices, std::size_t channel) const;

  State state_;
};

}  // namespace octile
