// The range methods of nncase 1.x. Each picks a window of a histogram of 1024 equal bins, at least 256 bins wide and
// holding zero. docs/ranges.md gives their definitions.

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <vector>

#include "calibrate/methods/methods.h"
#include "kernels/matrix.h"

namespace octile {
namespace {

constexpr int kBins = 1024;
constexpr int kLevels = 256;
constexpr double kEmpty = 1e-4;  // stands for the count of an empty bin in a divergence
using Counts = std::array<double, kBins>;

/// Bins [lower, upper), and how badly they serve.
struct Window {
  int lower = 0;
  int upper = kBins;
  double loss = std::numeric_limits<double>::infinity();

  void keep_better(const Window& other) {
    if (other.loss < loss) *this = other;
  }
};

struct Histogram {
  explicit Histogram(const Distribution& values)
      : low(-values.negative.largest()),
        width((values.positive.largest() - low) / kBins),
        zero(std::min(static_cast<int>(-low / width), kBins - 1)) {
    for (int i = 1; i < kBins; ++i) {
      const double edge = low + (i * width), negative = values.negative.count();
      // Whole counts keep a lone value in one bin, which matters to methods that tell empty bins from others.
      before[i] = std::round(edge <= 0 ? negative - values.negative.count_below(-edge)
                                       : negative + values.zeros + values.positive.count_below(edge));
    }
    before[kBins] = values.count();
    for (int i = 0; i < kBins; ++i) counts[i] = before[i + 1] - before[i];
  }

  double total() const { return before[kBins]; }
  bool allows(int lower, int upper) const {
    return lower >= 0 && lower <= zero && upper >= zero && upper <= kBins && upper - lower >= kLevels;
  }

  double low, width;
  int zero;
  Counts counts{};
  std::array<double, kBins + 1> before{};
};

/// For each bin, the squared distance to it from the counts before it.
template <typename Iterator>
std::vector<double> clipping_errors(Iterator first, Iterator last) {
  std::vector<double> errors{0};
  double count = 0, distance = 0;
  for (; first != last; ++first) {
    count += *first;
    errors.push_back(errors.back() + (2 * distance) + count);
    distance += count;
  }
  return errors;
}

/// Tries every window. For one width, the rounding error of each is the histogram's correlation with one sawtooth, so
/// 64 widths at a time are one matrix product.
Window least_squares(const Histogram& histogram) {
  const std::vector<double> below = clipping_errors(histogram.counts.begin(), histogram.counts.end());
  const std::vector<double> above = clipping_errors(histogram.counts.rbegin(), histogram.counts.rend());
  std::vector<float> counts(2 * std::size_t{kBins} + kPanel);
  std::ranges::transform(histogram.counts, counts.begin(), [](double count) { return static_cast<float>(count); });
  constexpr int kWidths = kPanel;
  Window best;
  AlignedFloats sawteeth, errors;
  for (int narrowest = kLevels; narrowest <= kBins; narrowest += kWidths) {
    const int depth = narrowest + kWidths;
    const int first = std::max(histogram.zero - depth, 0), last = std::min(histogram.zero, kBins - narrowest);
    sawteeth.assign(depth * kPanel, 0);
    for (int offset = 0; offset < depth; ++offset) {
      for (int i = std::max(offset + 1 - narrowest, 0); i < kWidths; ++i) {
        const int width = narrowest + i, phase = offset * (kLevels - 1) % width;
        const float distance = static_cast<float>(std::min(phase, width - phase)) / (kLevels - 1);
        sawteeth[(offset * kPanel) + i] = distance * distance;
      }
    }
    const std::size_t lowers = last - first + 1;
    errors.assign(lowers * kPanel, 0);
    multiply_add(errors.data(), 1, {&counts[first], 1, 1}, sawteeth.data(),
                 {lowers, kPanel, static_cast<std::size_t>(depth)});
    for (int lower = first; lower <= last; ++lower) {
      for (int i = 0, upper = lower + narrowest; i < kWidths; ++i, ++upper) {
        if (!histogram.allows(lower, upper)) continue;
        const double clipping = below[lower] + above[std::max(kBins - 1 - upper, 0)];
        best.keep_better({lower, upper, errors[((lower - first) * kPanel) + i] + clipping});
      }
    }
  }
  return best;
}

/// Sums the Kullback-Leibler divergence between two lists of counts, neither of which need add up to 1.
class Divergence {
 public:
  void add(double p, double log_p, double q) {
    q = q > 0 ? q : kEmpty;
    if (q != last_q_) {  // it is level within a step
      last_q_ = q;
      log_q_ = std::log(q);
    }
    p = p > 0 ? p : kEmpty;
    sum_ += p * (log_p - log_q_);
    p_total_ += p;
    q_total_ += q;
  }
  double value() const { return (sum_ / p_total_) + std::log(q_total_ / p_total_); }

 private:
  double sum_ = 0, p_total_ = 0, q_total_ = 0, last_q_ = 1, log_q_ = 0;
};

double log_count(double count) { return std::log(count > 0 ? count : kEmpty); }

/// The loss of kld_m0, or with `whole` that of kld_m1.
class WindowDivergence {
 public:
  WindowDivergence(const Histogram& histogram, bool whole) : histogram_(histogram), whole_(whole) {
    std::ranges::transform(histogram.counts, logs_.begin(), log_count);
  }

  Window operator()(int lower, int upper) const {
    const Counts& counts = histogram_.counts;
    const double first = histogram_.before[lower + 1], last = histogram_.total() - histogram_.before[upper - 1];
    Counts levelled = counts;
    if (whole_) {
      levelled[lower] = first;
      levelled[upper - 1] = last;
    }
    levelled = level(levelled, lower, upper);
    Divergence divergence;
    for (int i = whole_ ? 0 : lower; i < (whole_ ? kBins : upper); ++i) {
      const bool end = i == lower || i == upper - 1;
      const double clipped = !end ? counts[i] : i == lower ? first : last;
      const double q = clipped > 0 ? levelled[i] : 0;
      end && !whole_ ? divergence.add(clipped, log_count(clipped), q) : divergence.add(counts[i], logs_[i], q);
    }
    return {lower, upper, divergence.value()};
  }

 private:
  /// Spreads each step's count evenly over its bins that are not empty. Steps end within bins, in 256ths.
  static Counts level(const Counts& counts, int lower, int upper) {
    Counts levelled{};
    for (int step = 0, size = upper - lower; step < kLevels; ++step) {
      const int start = (lower * kLevels) + (step * size), end = start + size;
      const auto share = [&](int bin) { return std::min(end, (bin + 1) * kLevels) - std::max(start, bin * kLevels); };
      double sum = 0;
      int support = 0;
      for (int bin = start / kLevels; bin * kLevels < end; ++bin) {
        sum += share(bin) * counts[bin];
        support += counts[bin] > 0 ? share(bin) : 0;
      }
      const double height = support > 0 ? sum / support / kLevels : 0;
      for (int bin = start / kLevels; bin * kLevels < end; ++bin) levelled[bin] += share(bin) * height;
    }
    return levelled;
  }

  const Histogram& histogram_;
  bool whole_;
  Counts logs_{};
};

Window descend(const Histogram& histogram, const WindowDivergence& divergence, Window best, int stride) {
  constexpr std::array<std::array<int, 2>, 6> kMoves{{{-1, 0}, {1, 0}, {0, -1}, {0, 1}, {-1, -1}, {1, 1}}};
  for (int round = 0; round < 32 && stride > 0; ++round) {
    const Window from = best;
    for (const auto& [down, up] : kMoves) {
      const int lower = from.lower + (down * stride), upper = from.upper + (up * stride);
      if (histogram.allows(lower, upper)) best.keep_better(divergence(lower, upper));
    }
    if (best.loss == from.loss) stride /= 2;
  }
  return best;
}

/// Tries every window if they are few, as for values of one sign. Otherwise a grid, and a descent from its best.
Window least_divergence(const Histogram& histogram, bool whole) {
  const WindowDivergence divergence(histogram, whole);
  const int shorter = std::min(histogram.zero, kBins - 1 - histogram.zero);
  const int stride = shorter == 0 ? 1 : shorter < 16 ? 8 : shorter < 128 ? 16 : 32;
  std::vector<Window> tried;
  for (int lower = 0; lower <= histogram.zero; lower += stride) {
    for (int upper = lower + kLevels; upper < kBins + stride; upper += stride) {
      if (histogram.allows(lower, std::min(upper, kBins))) tried.push_back(divergence(lower, std::min(upper, kBins)));
    }
  }
  std::ranges::stable_sort(tried, {}, &Window::loss);
  Window best;
  for (std::size_t i = 0; i < std::min<std::size_t>(tried.size(), 4); ++i) {
    best.keep_better(descend(histogram, divergence, tried[i], stride / 2));
  }
  return best;
}

Window smoothed_divergence(const Histogram& histogram) {
  Counts smooth{};
  for (int i = 0; i < kBins; ++i) {
    smooth[i] = (histogram.before[std::min(i + 257, kBins)] - histogram.before[std::max(i - 255, 0)]) / 512;
  }
  const auto window = [&](int lower, int upper) {
    Divergence divergence;
    for (int step = 0, size = (upper - lower) / kLevels; step < kLevels; ++step) {
      const int start = step == 0 ? 0 : lower + (step * size);
      const int end = step == kLevels - 1 ? kBins : lower + ((step + 1) * size);
      const auto bins = std::span(smooth).subspan(start, end - start);
      const auto support = std::ranges::count_if(bins, [](double count) { return count > 0; });
      const double height =
          std::accumulate(bins.begin(), bins.end(), 0.0) / std::max(static_cast<double>(support), 1.0);
      for (int i = start; i < end; ++i) {
        divergence.add(histogram.counts[i], log_count(histogram.counts[i]), smooth[i] > 0 ? height : 0);
      }
    }
    return Window{lower, upper, divergence.value()};
  };
  Window best;
  for (int upper = kBins; histogram.allows(0, upper); upper -= kLevels) best.keep_better(window(0, upper));
  for (int lower = kLevels; histogram.allows(lower, best.upper); lower += kLevels) {
    best.keep_better(window(lower, best.upper));
  }
  return best;
}

Window trimmed_tails(const Histogram& histogram) {
  const double thin = 1e-3 * histogram.total() / kBins;
  int lower = 0, upper = kBins - 1;
  while (lower <= histogram.zero && histogram.before[lower + 1] <= thin * (lower + 1)) ++lower;
  while (upper >= std::max(lower + kLevels, histogram.zero) &&
         histogram.total() - histogram.before[upper + 1] <= thin * (kBins - upper)) {
    --upper;
  }
  return {lower, upper};
}

}  // namespace

Range nncase_range(const Distribution& values, Method method, const RangeSettings& settings) {
  if (settings.levels > kBins) return values.window(values.largest(), values.largest());
  const Histogram histogram(values);
  const Window window = method == Method::l2       ? least_squares(histogram)
                        : method == Method::cdf    ? trimmed_tails(histogram)
                        : method == Method::kld_m2 ? smoothed_divergence(histogram)
                                                   : least_divergence(histogram, method == Method::kld_m1);
  return values.window(-histogram.low - ((window.lower - 0.5) * histogram.width),
                       histogram.low + ((window.upper + 0.5) * histogram.width));
}

}  // namespace octile
