#pragma once

// Estimates with their 95% intervals. The sample is the unit of chance: the pixels or tokens of one sample are not
// independent of each other.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "octile/task.h"

namespace octile::judging {

struct Estimate {
  double value = 0;
  Interval interval;
};

/// One sample's share of the two sums of a ratio.
struct Fraction {
  double above = 0, below = 0;
};

/// Wilson's interval, from 0 to 100, for a share from 0 to 1 of `count` independent trials.
Interval wilson_interval(double share, double count);

/// Hits over trials, from 0 to 100. Wilson's interval, widened as far as the samples differ among themselves.
Estimate share_of(std::span<const Fraction> samples);

/// Signal over noise, in decibels.
Estimate decibels_of(std::span<const Fraction> samples);

/// Student's interval within `limits`. One value says nothing of the spread, and gives the limits themselves.
Estimate mean_of(std::span<const double> values, Interval limits);

/// The change, in points, of a share that is measured twice on the same `count` trials, by Agresti and Min.
Estimate paired_change(std::size_t gained, std::size_t lost, std::size_t count);

/// Any statistic of `count` samples, which is given how often each is drawn. The interval comes from the standard error
/// of a seeded bootstrap, since resampling biases the percentiles of mAP.
Estimate bootstrap(std::size_t count, Interval limits, const std::function<double(std::span<const int>)>& statistic);

}  // namespace octile::judging
