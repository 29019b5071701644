#pragma once

// The range methods by their definitions, from all raw values and with no thought for speed.

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <utility>
#include <vector>

#include "calibrate/ranges.h"

namespace octile::plain {

using Floats = std::vector<float>;
using Doubles = std::vector<double>;

inline Range cut(const Floats& sorted, double low, double high) {
  return {static_cast<float>(std::min(std::max<double>(low, sorted.front()), 0.0)),
          static_cast<float>(std::max(std::min<double>(high, sorted.back()), 0.0))};
}

inline double quantile(const Floats& sorted, double share) {
  const double rank = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<std::size_t>(rank);
  return std::lerp<double>(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], rank - std::floor(rank));
}

inline Floats magnitudes(Floats values) {
  for (float& value : values) value = std::abs(value);
  std::ranges::sort(values);
  return values;
}

inline Range percentile(const Floats& sorted, const RangeSettings& settings) {
  const double inside = settings.percentile / 100;
  if (!settings.symmetric) return cut(sorted, quantile(sorted, (1 - inside) / 2), quantile(sorted, (1 + inside) / 2));
  const double end = quantile(magnitudes(sorted), inside);
  return cut(sorted, -end, end);
}

inline double step_for(Range range, const RangeSettings& settings) {
  return (settings.symmetric ? 2.0 * std::max(-range.low, range.high) : range.high - range.low) / (settings.levels - 1);
}

/// By a pattern search over both ends.
inline Range mse(const Floats& sorted, const RangeSettings& settings) {
  const auto effect = [&](double x) -> double { return settings.effect ? settings.effect(static_cast<float>(x)) : x; };
  struct Point {
    double x, response, slope;
  };
  std::vector<Point> points;
  for (const double x : sorted) points.push_back({x, effect(x), (effect(x + 0.005) - effect(x - 0.005)) / 0.01});
  const auto range_of = [&](double low, double high) { return cut(sorted, settings.symmetric ? -high : low, high); };
  const auto error = [&](double from, double to) {
    const Range range = range_of(from, to);
    const double step = step_for(range, settings), low = effect(range.low), high = effect(range.high), zero = effect(0);
    double total = 0;
    for (const Point *p = points.data(), *end = p + points.size(); p < end; ++p) {
      const bool no_code = !settings.symmetric && (p->x < 0 ? -range.low : range.high) < step / 2;
      const bool to_zero = no_code || (p->x > -step / 2 && p->x < step / 2);
      const double beyond = to_zero             ? 0
                            : p->x < range.low  ? p->response - low
                            : p->x > range.high ? p->response - high
                                                : 0;
      const double rounding = to_zero ? p->response - zero : p->slope * step;
      total += (beyond * beyond) + (rounding * rounding / (to_zero ? 1 : 12));
    }
    return total;
  };
  double low = sorted.front(), high = std::max(sorted.back(), settings.symmetric ? -sorted.front() : 0);
  double least = error(low, high);
  for (double move = 1.2; move > 1.0003;) {
    const double before = least;
    for (const auto& [down, up] : {std::pair(move, 1.0), {1 / move, 1.0}, {1.0, move}, {1.0, 1 / move}}) {
      if (const double found = error(low * down, high * up); found < least) {
        least = found;
        low *= down;
        high *= up;
      }
    }
    if (least == before) move = std::sqrt(move);
  }
  return range_of(low, high);
}

struct Bin {
  double low, high, count;
};

/// Bins at least `unit` wide and of 9 significant bits, with spikes cut down.
inline std::vector<Bin> entropy_bins(const Floats& sizes, double unit) {
  std::vector<Bin> bins;
  for (double low = 0; !sizes.empty() && low <= sizes.back();) {
    const double high = low + std::max(unit, low > 0 ? std::ldexp(1.0, std::ilogb(low) - 8) : 0);
    const auto count = std::ranges::lower_bound(sizes, high) - std::ranges::lower_bound(sizes, low);
    bins.push_back({low, high, static_cast<double>(count)});
    low = high;
  }
  std::vector<Bin> level = bins;
  for (std::size_t i = 0; i < bins.size(); ++i) {
    Doubles near;
    const std::size_t first = std::clamp<std::size_t>(i, 2, bins.size() - 3) - 2;
    for (std::size_t j = first; j < first + 5; ++j) near.push_back(bins.at(j).count);
    std::ranges::sort(near);
    level[i].count = std::min(bins[i].count, (2 * near[2]) + 8);
  }
  return level;
}

/// Adds one side's sum of p log(p / q), and the masses of p and q.
inline void add_divergence(const std::vector<Bin>& bins, double end, double step, double& sum, double& p, double& q) {
  std::vector<std::pair<double, double>> cells(2000);  // mass and support
  double clipped = 0, last_step = 0;
  for (const auto& [low, high, count] : bins) {
    if (count == 0) continue;
    const double density = count / (high - low), top = std::min(high, end);
    p += count;
    clipped += density * std::max(high - std::max(low, end), 0.0);
    last_step += density * std::max(top - std::max(low, end - step), 0.0);
    for (auto cell = static_cast<int>(low / step); low < end && cell * step < top; ++cell) {
      const double width = std::min(top, (cell + 1) * step) - std::max(low, cell * step);
      cells.at(cell).first += density * width;
      cells.at(cell).second += width;
      sum += density * width * std::log(density);
      q += density * width;
    }
  }
  for (const auto& [mass, support] : cells) sum -= mass > 0 ? mass * std::log(mass / support) : 0;
  last_step = std::max(last_step, 0.5);
  sum += (last_step + clipped) * std::log((last_step + clipped) / last_step);
}

inline Range entropy(const Floats& sorted, const RangeSettings& settings) {
  const Floats below = magnitudes({sorted.begin(), std::ranges::lower_bound(sorted, 0.0F)});
  const Floats above(std::ranges::upper_bound(sorted, 0.0F), sorted.end()), sizes = magnitudes(sorted);
  const double least = sizes[sizes.size() - 1 - ((below.size() + above.size()) / 1000)];
  const double unit = std::ldexp(1.0, std::ilogb(least) - 10);
  const std::vector<Bin> negative = entropy_bins(below, unit), positive = entropy_bins(above, unit);
  Doubles thresholds{sizes.back()};
  for (int i = 16 * (std::ilogb(least) + 108); i >= 0; --i) {
    const double threshold = std::ldexp(1 + (i % 16 / 16.0), (i / 16) - 100);
    if (threshold > least && threshold < sizes.back()) thresholds.push_back(threshold);
  }
  const double best = std::ranges::min(thresholds, {}, [&](double threshold) {
    const double step = step_for(cut(sorted, -threshold, threshold), settings);
    double sum = 0, p = 0, q = 0;
    add_divergence(negative, threshold < -sorted.front() ? threshold : 1e300, step, sum, p, q);
    add_divergence(positive, threshold < sorted.back() ? threshold : 1e300, step, sum, p, q);
    return (sum / p) + std::log(q / p);
  });
  return cut(sorted, -best, best);
}

/// nncase's histogram, and its losses for a window of bins.
struct Nncase {
  explicit Nncase(const Floats& values) : sorted(values), whole(cut(values, values.front(), values.back())) {
    for (const float value : values) ++counts[bin_of(value)];
  }

  double width() const { return (static_cast<double>(whole.high) - whole.low) / 1024; }
  int bin_of(double value) const { return std::min(static_cast<int>((value - whole.low) / width()), 1023); }
  double sum(int from, int to) const { return std::accumulate(counts.begin() + from, counts.begin() + to, 0.0); }
  Range range_of(int lower, int upper) const {
    return cut(sorted, whole.low + ((lower - 0.5) * width()), whole.low + ((upper + 0.5) * width()));
  }

  double l2(int lower, int upper) const {
    const double step = (upper - lower) / 255.0;
    double total = 0;
    for (int i = 0; i < 1024; ++i) {
      const double distance = i - lower - (step * std::clamp(std::round((i - lower) / step), 0.0, 255.0));
      total += counts[i] * distance * distance;
    }
    return total;
  }

  static double divergence(Doubles p, Doubles q) {
    std::ranges::replace(p, 0, 1e-4);
    std::ranges::replace(q, 0, 1e-4);
    const double p_sum = std::accumulate(p.begin(), p.end(), 0.0), q_sum = std::accumulate(q.begin(), q.end(), 0.0);
    double total = 0;
    for (std::size_t i = 0; i < p.size(); ++i) total += p[i] / p_sum * std::log(p[i] / p_sum / (q[i] / q_sum));
    return total;
  }

  double kld(int lower, int upper, bool whole_histogram) const {
    Doubles source(counts.begin() + lower, counts.begin() + upper), p = source, q(p.size());
    p.front() += sum(0, lower);
    p.back() += sum(upper, 1024);
    if (whole_histogram) source = p;
    for (int step = 0; step < 256; ++step) {
      const double start = step * (upper - lower) / 256.0, end = (step + 1) * (upper - lower) / 256.0;
      const auto share = [&](int i) { return std::min(end, i + 1.0) - std::max<double>(start, i); };
      double mass = 0, support = 0;
      for (auto i = static_cast<int>(start); i < end; ++i) {
        mass += share(i) * source[i];
        support += source[i] > 0 ? share(i) : 0;
      }
      for (auto i = static_cast<int>(start); i < end && mass > 0; ++i) q[i] += p[i] > 0 ? share(i) * mass / support : 0;
    }
    if (!whole_histogram) return divergence(p, q);
    q.insert(q.begin(), lower, 0);
    q.resize(1024);
    return divergence(counts, q);
  }

  double kld_m2(int lower, int upper) const {
    std::map<int, std::vector<std::pair<int, double>>> steps;
    for (int i = 0; i < 1024; ++i) {
      const double smooth = sum(std::max(i - 255, 0), std::min(i + 257, 1024));
      if (smooth > 0) steps[std::clamp((i - lower) * 256 / (upper - lower), 0, 255)].emplace_back(i, smooth / 512);
    }
    Doubles q(1024);
    for (const auto& [step, bins] : steps) {
      double mean = 0;
      for (const auto& bin : bins) mean += bin.second / static_cast<double>(bins.size());
      for (const auto& bin : bins) q[bin.first] = mean;
    }
    return divergence(counts, q);
  }

  /// The least loss among windows whose ends are `stride` apart.
  template <typename Loss>
  double least(int stride, Loss loss) const {
    double least = std::numeric_limits<double>::infinity();
    for (int lower = 0; lower <= bin_of(0); lower += stride) {
      for (int upper = 1024; upper >= std::max(lower + 256, bin_of(0)); upper -= stride) {
        least = std::min(least, loss(lower, upper));
      }
    }
    return least;
  }

  Range cdf() const {
    const double uniform = static_cast<double>(sorted.size()) / 1024;
    int lower = 0, upper = 1023;
    while (lower <= bin_of(0) && sum(0, lower + 1) / (lower + 1) <= 1e-3 * uniform) ++lower;
    while (upper >= std::max(lower + 256, bin_of(0)) && sum(upper + 1, 1024) / (1024 - upper) <= 1e-3 * uniform)
      --upper;
    return range_of(lower, upper);
  }

  const Floats& sorted;
  Range whole;
  Doubles counts = Doubles(1024);
};

}  // namespace octile::plain
