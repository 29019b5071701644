#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/census.h"
#include "octile/plan.h"

namespace octile {

/// A small summary of a tensor's values. It is bit-identical for any order or grouping of them. Not thread-safe.
class Sketch {
 public:
  /// Values in [low, high).
  struct Bin {
    float low = 0;
    float high = 0;
    std::uint64_t count = 0;
  };

  /// All that a sketch holds, as a file stores it.
  struct State {
    bool histogram = true;
    std::uint64_t count = 0;  ///< of finite values
    Census census;
    std::vector<std::uint64_t> counts;  ///< for each bin of `layout_for(census)`; empty if it has no bin to fill
    bool operator==(const State&) const = default;
  };

  /// Without a histogram it keeps only extremes and counts, which is all that min-max needs, and is faster.
  explicit Sketch(bool histogram = true);

  void add(std::span<const float> values);
  /// The result has a histogram only if every value of both is in one.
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
  /// The most memory that one takes for magnitudes below 1024. Each octave above that adds up to 6 kB.
  static std::size_t most_bytes(bool histogram);

  State state() const;
  /// Nothing if no values could have led to `state`.
  static std::optional<Sketch> restore(State state);
  /// The bins depend on the largest magnitude alone, which is why the order of values does not matter.
  static BinLayout layout_for(const Census& census);
  bool operator==(const Sketch& other) const { return state() == other.state(); }

 private:
  void widen(BinLayout layout);
  void make_room(std::uint64_t values);
  void settle();
  std::uint64_t count_at(std::size_t bin) const { return recent_[bin] + (settled_.empty() ? 0 : settled_[bin]); }

  bool histogram_;
  std::uint64_t values_ = 0;
  Census census_;
  BinLayout layout_;
  // A bin's count is the sum of both. Narrow counters halve the cache that a tap disturbs, and most runs never need
  // the wide ones.
  std::vector<std::uint32_t> recent_;
  std::vector<std::uint64_t> settled_;
  std::uint64_t unsettled_ = 0;  ///< no narrow counter is above this
};

}  // namespace octile
