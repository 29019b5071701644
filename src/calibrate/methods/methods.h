#pragma once

// The searches behind choose_range. Each takes a distribution that holds a value other than zero.

#include "calibrate/methods/distribution.h"
#include "calibrate/ranges.h"

namespace octile {

/// The distance between neighbouring codes for a range that reaches `below` and `above` zero.
double step_of(double below, double above, const RangeSettings& settings);

double squared_error(const Distribution& values, Range range, const RangeSettings& settings);
Range least_error_range(const Distribution& values, const RangeSettings& settings);
Range entropy_range(const Distribution& values, const RangeSettings& settings);
/// For l2, kld_m0, kld_m1, kld_m2 and cdf.
Range nncase_range(const Distribution& values, Method method, const RangeSettings& settings);

}  // namespace octile
