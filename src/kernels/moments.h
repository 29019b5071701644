#pragma once

#include <cstddef>
#include <span>

namespace octile {

/// One entry for each channel.
struct ChannelMoments {
  std::span<float> lows, highs;
  std::span<double> sums, squares;
};

/// Adds `values` to the moments, where the channel of a value is index / inner_size % channels. `values` holds a whole
/// number of such rounds. A value that is not finite leaves its channel's `squares` not finite.
void add_channel_moments(std::span<const float> values, std::size_t inner_size, const ChannelMoments& moments);

inline constexpr std::size_t kSlices = 3;

/// Adds each term to a total in a way that does not depend on the order of calls. A term is rounded to a multiple of
/// `unit`, a power of two, and cut into `kSlices` slices of 32 bits, whose sums in a double are exact for two million
/// calls and totals below unit * 2^117. Beyond that they round as any sum does. `slices` holds `kSlices` rows.
void add_exactly(std::span<const double> terms, double unit, std::span<double> slices);

}  // namespace octile
