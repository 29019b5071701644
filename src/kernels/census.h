#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

namespace octile {

/// The extremes of the finite values, and counts of the special ones. Zero is never negative here.
struct Census {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();
  std::uint64_t zeros = 0;
  std::uint64_t non_finite = 0;

  bool any_finite() const { return low <= high; }
  float magnitude() const { return any_finite() ? std::max(-low, high) : 0; }
  void merge(const Census& other) {
    low = std::min(low, other.low);
    high = std::max(high, other.high);
    zeros += other.zeros;
    non_finite += other.non_finite;
  }
  bool operator==(const Census&) const = default;
};

Census take_census(std::span<const float> values);

/// Histogram bins taken from a float's bits. Each sign has one bin for every exponent below `floor`, then `kFine` bins
/// for every exponent below `ceiling`. Exponents are biased, as stored. The negative bins follow the positive ones.
struct BinLayout {
  static constexpr int kMantissaBits = 8;
  static constexpr int kShift = 23 - kMantissaBits;
  static constexpr std::int32_t kFine = 1 << kMantissaBits;

  std::int32_t floor = 0;
  std::int32_t ceiling = 0;

  std::size_t side() const {
    return static_cast<std::size_t>(floor) + (static_cast<std::size_t>(ceiling - floor) * kFine);
  }
  std::size_t size() const { return 2 * side(); }
  /// Both rules grow with the magnitude and they cross at `floor`, so the larger one is the right one.
  std::size_t bin_of(float magnitude) const {
    const auto bits = std::bit_cast<std::int32_t>(magnitude);
    return static_cast<std::size_t>(std::max(bits >> 23, (bits >> kShift) - ((kFine - 1) * floor)));
  }
  /// The least magnitude in a bin of one side.
  float edge(std::size_t bin) const {
    const auto index = static_cast<std::int32_t>(bin);
    return std::bit_cast<float>(index < floor ? index << 23 : (index + ((kFine - 1) * floor)) << kShift);
  }
  bool operator==(const BinLayout&) const = default;
};

/// Adds leading values to `census`, and the finite ones other than zero to `counts`, and returns how many it took.
/// It stops early, at most `kBinningChunk` values before a finite one that the layout cannot hold.
std::size_t count_into_bins(std::span<const float> values, BinLayout layout, std::span<std::uint32_t> counts,
                            Census& census);
inline constexpr std::size_t kBinningChunk = 1024;

}  // namespace octile
