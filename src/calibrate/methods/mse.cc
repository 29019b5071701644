// The error of a value x under a range, where f is the effect or else the identity:
//   f'(x)^2 step^2 / 12        for rounding, unless x rounds to zero, where it is (f(x) - f(0))^2
//   (f(x) - f(end))^2          on top of that, if x lies beyond an end
// Running sums give the total for any range in a few binary searches, and it is smooth, so that its least is stable.

#include <algorithm>
#include <cmath>
#include <vector>

#include "calibrate/methods/methods.h"

namespace octile {
namespace {

double squared(double value) { return value * value; }

class SideError {
 public:
  SideError(const Side& side, float sign, const RangeSettings& settings)
      : side_(side), sign_(sign), effect_(settings.effect), origin_(effect_ ? effect_(0) : 0) {
    const auto& bins = side.bins();
    pieces_.resize(bins.size());
    for (std::size_t i = 0; i < bins.size(); ++i) {
      const auto [low, high, count] = bins[i];
      const double first = i > 0 && bins[i - 1].high == low ? pieces_[i - 1].last : response(low);
      const double last = response(high);
      const double slope = high > low ? (last - first) / (static_cast<double>(high) - low) : slope_at(low);
      pieces_[i] = {static_cast<double>(count), first, last, squared(slope)};
    }
    // Each sum runs from the end where its terms are wanted, so that a mask of -3.4e38 cannot swamp the others.
    within_.resize(bins.size() + 1);
    beyond_.resize(bins.size() + 1);
    for (std::size_t i = 0; i < bins.size(); ++i) within_[i + 1] = within_[i] + pieces_[i].sums(0, 1);
    for (std::size_t i = bins.size(); i-- > 0;) beyond_[i] = beyond_[i + 1] + pieces_[i].sums(0, 1);
  }

  double total(double end, double step) const {
    // The zero point then rounds to the grid's end, which leaves this side no code but zero.
    if (end < step / 2) return within_.back().squares;
    const Sums clipped = beyond(end);
    const double at_end = response(end);
    const double clipping = clipped.squares - (2 * at_end * clipped.sum) + (squared(at_end) * clipped.count);
    return within(step / 2).squares + (beyond(step / 2).gain * squared(step) / 12) + std::max(clipping, 0.0);
  }

 private:
  struct Sums {
    double count = 0, sum = 0, squares = 0, gain = 0;
    Sums operator+(const Sums& other) const {
      return {count + other.count, sum + other.sum, squares + other.squares, gain + other.gain};
    }
  };

  /// A bin, over which the response is taken to be straight.
  struct Piece {
    double count = 0, first = 0, last = 0, gain = 0;
    Sums sums(double from, double to) const {
      const double n = count * (to - from), a = first + ((last - first) * from), b = first + ((last - first) * to);
      return {n, n * (a + b) / 2, n * ((a * a) + (a * b) + (b * b)) / 3, n * gain};
    }
  };

  double response(double magnitude) const {
    return effect_ ? effect_(sign_ * static_cast<float>(magnitude)) - origin_ : magnitude;
  }
  double slope_at(double magnitude) const {
    return (response(magnitude) - response(magnitude * (255.0 / 256))) / (magnitude / 256);
  }
  Sums within(double magnitude) const {
    const auto [bin, fraction] = side_.place_of(magnitude);
    return fraction > 0 ? within_[bin] + pieces_[bin].sums(0, fraction) : within_[bin];
  }
  Sums beyond(double magnitude) const {
    const auto [bin, fraction] = side_.place_of(magnitude);
    return fraction > 0 ? beyond_[bin + 1] + pieces_[bin].sums(fraction, 1) : beyond_[bin];
  }

  const Side& side_;
  float sign_;
  const std::function<float(float)>& effect_;
  double origin_;
  std::vector<Piece> pieces_;
  std::vector<Sums> within_, beyond_;
};

class ErrorModel {
 public:
  ErrorModel(const Distribution& values, const RangeSettings& settings)
      : settings_(settings), negative_(values.negative, -1, settings), positive_(values.positive, 1, settings) {}

  double total(double below, double above) const {
    if (settings_.symmetric) below = above = std::max(below, above);
    const double step = step_of(below, above, settings_);
    return negative_.total(below, step) + positive_.total(above, step);
  }

 private:
  const RangeSettings& settings_;
  SideError negative_, positive_;
};

/// The end up to `largest` of least error: the best of a coarse ladder, then a golden-section search around it.
/// Ties, and errors that are not numbers, leave the wider end.
template <typename Error>
double best_end(double largest, const Error& error) {
  if (largest == 0) return 0;
  constexpr double kRung = 0.8408964152537145;  // four to an octave
  constexpr double kGolden = 0.3819660112501051;
  double best = largest, least = error(largest);
  const auto offer = [&](double end) {
    const double found = error(end);
    if (!(found < least)) return false;
    best = end;
    least = found;
    return true;
  };
  const auto rungs = static_cast<int>(4 * (12 + std::max(0.0, std::log2(largest / 16))));
  double end = largest;
  for (int rung = 0; rung < rungs; ++rung) offer(end *= kRung);

  double low = best * kRung, high = std::min(best / kRung, largest);
  for (int round = 0; round < 18; ++round) {
    const double previous = best;
    const bool upwards = high - best > best - low;
    const double trial = best + (kGolden * ((upwards ? high : low) - best));
    if (offer(trial)) {
      (upwards ? low : high) = previous;
    } else {
      (upwards ? high : low) = trial;
    }
  }
  return best;
}

}  // namespace

double squared_error(const Distribution& values, Range range, const RangeSettings& settings) {
  return ErrorModel(values, settings).total(std::max(-range.low, 0.0F), std::max(range.high, 0.0F)) / values.count();
}

Range least_error_range(const Distribution& values, const RangeSettings& settings) {
  const ErrorModel model(values, settings);
  if (settings.symmetric) {
    const double end = best_end(values.largest(), [&](double trial) { return model.total(trial, trial); });
    return values.window(end, end);
  }
  double below = values.negative.largest(), above = values.positive.largest();
  for (int round = 0; round < 8; ++round) {
    const double before = above;
    below = best_end(values.negative.largest(), [&](double trial) { return model.total(trial, above); });
    above = best_end(values.positive.largest(), [&](double trial) { return model.total(below, trial); });
    if (std::abs(above - before) <= 1e-4 * before) break;
  }
  return values.window(below, above);
}

}  // namespace octile
