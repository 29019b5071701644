#pragma once

#include <span>

namespace octile {

/// Sums over pairs of a reference value r and a measured value m.
struct ErrorSums {
  double signal = 0;    ///< r * r
  double noise = 0;     ///< (r - m) * (r - m)
  double dot = 0;       ///< r * m
  double measured = 0;  ///< m * m

  ErrorSums& operator+=(const ErrorSums& other) {
    signal += other.signal;
    noise += other.noise;
    dot += other.dot;
    measured += other.measured;
    return *this;
  }
};

/// Skips pairs whose reference is not finite. Any other measured value that is not finite makes `noise` infinite, and
/// counts as zero elsewhere. The spans have one size.
ErrorSums compare_values(std::span<const float> reference, std::span<const float> measured);

}  // namespace octile
