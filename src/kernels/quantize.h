#pragma once

// In each function `out` has the size of `in`, and may be the same memory if it has the same type.

#include <cstddef>
#include <cstdint>
#include <span>

namespace octile {

struct Extremes {
  float low = 0;
  float high = 0;
};

/// Of finite values; {0, 0} if there are none.
Extremes extremes_of(std::span<const float> values);

/// QuantizeLinear: in / scale, rounded with ties to even, plus the zero point, clamped. NaN counts as zero.
/// Codes above 127 wrap.
void round_to_codes(std::span<const float> in, std::span<std::int8_t> out, float scale, int zero_point, int lowest,
                    int highest);

/// The same for codes of up to 16 bits, followed by DequantizeLinear.
void fake_quantize(std::span<const float> in, std::span<float> out, float scale, int zero_point, int lowest,
                   int highest);

/// Adds uniform noise, as rounding does, with the standard deviation of the value's channel, which is
/// index / inner_size % channels. The noise depends only on the seed and the index.
void add_noise(std::span<const float> in, std::span<float> out, std::span<const float> sigma_per_channel,
               std::size_t inner_size, std::uint64_t seed);

}  // namespace octile
