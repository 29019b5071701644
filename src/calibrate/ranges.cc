#include "calibrate/ranges.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "calibrate/methods/methods.h"

namespace octile {
namespace {

/// Linear between the two nearest ranks, as NumPy's default is.
template <typename Ranked>
double interpolate(double rank, const Ranked& ranked) {
  const double whole = std::floor(rank), first = ranked(whole);
  return rank == whole ? first : first + ((rank - whole) * (ranked(whole + 1) - first));
}

Range percentile_range(const Distribution& values, const RangeSettings& settings) {
  const double last = values.count() - 1, outside = std::clamp(1 - (settings.percentile / 100), 0.0, 1.0) * last;
  if (settings.symmetric || settings.clips_evenly) {
    const double end = interpolate(outside, [&](double rank) { return values.magnitude_at(rank); });
    return values.window(end, end);
  }
  const auto value_at = [&](double rank) { return values.value_at(rank); };
  return values.window(-interpolate(outside / 2, value_at), interpolate(last - (outside / 2), value_at));
}

Range search(const Distribution& values, Method method, const RangeSettings& settings) {
  switch (method) {
    case Method::percentile:
      return percentile_range(values, settings);
    case Method::mse:
      return least_error_range(values, settings);
    case Method::entropy:
      return entropy_range(values, settings);
    case Method::l2:
    case Method::kld_m0:
    case Method::kld_m1:
    case Method::kld_m2:
    case Method::cdf:
      return nncase_range(values, method, settings);
    default:
      fail_internal("a range was asked for before its method was chosen");
  }
}

}  // namespace

double step_of(double below, double above, const RangeSettings& settings) {
  return (settings.symmetric ? 2 * std::max(below, above) : below + above) / std::max(settings.levels - 1, 1);
}

bool needs_histogram(Method method) { return method != Method::minmax && method != Method::no_clip; }

Range choose_range(const Sketch& sketch, Method method, const RangeSettings& settings) {
  const Range whole{std::min(sketch.extremes().low, 0.0F), std::max(sketch.extremes().high, 0.0F)};
  if (!needs_histogram(method) || whole.low == whole.high) return whole;
  if (!sketch.has_histogram()) {
    fail_input("these statistics hold only extremes. Use the method minmax, or calibrate again with this method");
  }
  const Range range = search(Distribution::of(sketch), method, settings);
  // In a tensor of almost only zeros, the few other values are the signal.
  return range.low == range.high ? whole : range;
}

double expected_error(const Sketch& sketch, Range range, const RangeSettings& settings) {
  if (sketch.count() == sketch.zeros()) return 0;
  if (sketch.has_histogram()) return squared_error(Distribution::of(sketch), range, settings);
  // Extremes alone say nothing of what is clipped.
  const double step = step_of(std::max(-range.low, 0.0F), std::max(range.high, 0.0F), settings);
  return step * step / 12 * static_cast<double>(sketch.count() - sketch.zeros()) / static_cast<double>(sketch.count());
}

}  // namespace octile
