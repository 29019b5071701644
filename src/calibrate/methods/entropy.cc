// Chooses the magnitude at which to clip by the Kullback-Leibler divergence between the values' density and the
// density that is left once each step of the grid is made flat. Clipped values pile up in the last step of the first
// density and are missing from the second.
//
// A divergence pays any price to resolve a spike, although a spike costs no more to round than any other value. So
// exact zeros are left out, other spikes are cut down to their neighbours, and at most one value in 1000 is clipped.

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "calibrate/methods/methods.h"

namespace octile {
namespace {

constexpr double kMostClipped = 1e-3;
constexpr int kThresholdShift = 23 - 4;  // 16 thresholds to an octave
constexpr int kMostThresholds = 128;
constexpr int kMostLevels = 1024;  // the bins resolve no finer grid

double weighted_log(double count, double width) { return count > 0 && width > 0 ? count * std::log(count / width) : 0; }

/// One side's density in bins that are all `unit` wide up to where the sketch's own become wider. As `unit` is a power
/// of two, no bin of the sketch is split.
class Density {
 public:
  Density(const Side& side, float unit) : unit_(unit), knee_(unit * BinLayout::kFine), largest_(side.largest()) {
    if (largest_ == 0) return;
    std::vector<double> counts(bin_of(largest_) + 1);
    for (const Sketch::Bin& bin : side.bins()) {
      const std::size_t first = bin_of(bin.low);
      std::size_t last = bin_of(bin.high);
      if (last > first && edge(last) == bin.high) --last;
      for (std::size_t i = first; i <= last; ++i) {
        counts[i] += static_cast<double>(bin.count) / static_cast<double>(last - first + 1);
      }
    }
    sums_.resize(counts.size() + 1);
    for (std::size_t i = 0; i < counts.size(); ++i) {
      const double count = without_spike(counts, i), width = edge(i + 1) - edge(i);
      sums_[i + 1] = {sums_[i].count + count, sums_[i].support + (count > 0 ? width : 0),
                      sums_[i].information + weighted_log(count, width)};
    }
  }

  double count() const { return sums_.empty() ? 0 : sums_.back().count; }
  double clipped(double threshold) const { return threshold < largest_ ? count() - below(threshold).count : 0; }

  /// The divergence times the count, before the second density is scaled back to the same mass.
  double divergence(double threshold, double step) const {
    if (largest_ == 0) return 0;
    const double end = threshold < largest_ ? threshold : edge(sums_.size() - 1);
    double total = below(end).information;
    Sums previous;
    for (int cell = 1; cell <= kMostLevels + 1; ++cell) {
      const double top = cell > kMostLevels ? end : std::min(cell * step, end);
      const Sums next = below(top);
      total -= weighted_log(next.count - previous.count, next.support - previous.support);
      previous = next;
      if (top == end) break;
    }
    const double lost = clipped(threshold);
    const double last_step = std::max(previous.count - below(std::max(end - step, 0.0)).count, 0.5);
    return total + ((last_step + lost) * std::log1p(lost / last_step));
  }

 private:
  struct Sums {
    double count = 0;
    double support = 0;  ///< the width of the bins that hold anything, to which a flat step is confined
    double information = 0;
  };

  static std::uint32_t leading_bits(float value) { return std::bit_cast<std::uint32_t>(value) >> BinLayout::kShift; }

  std::size_t bin_of(double magnitude) const {
    if (magnitude < knee_) return static_cast<std::size_t>(magnitude / unit_);
    return BinLayout::kFine + leading_bits(static_cast<float>(magnitude)) - leading_bits(knee_);
  }

  double edge(std::size_t bin) const {
    if (bin < BinLayout::kFine) return static_cast<double>(bin) * unit_;
    const auto bits = static_cast<std::uint32_t>(bin - BinLayout::kFine + leading_bits(knee_)) << BinLayout::kShift;
    return std::min<double>(std::bit_cast<float>(bits), 0x1p128);
  }

  static double without_spike(const std::vector<double>& counts, std::size_t bin) {
    constexpr double kChance = 8;
    if (counts[bin] <= kChance) return counts[bin];
    std::array<double, 5> near{};
    const std::size_t size = std::min(near.size(), counts.size());
    const std::size_t first = std::min(bin - std::min<std::size_t>(bin, 2), counts.size() - size);
    std::copy_n(&counts[first], size, near.begin());
    const auto fits = [&](double other) { return counts[bin] <= (2 * other) + kChance; };
    if (std::ranges::count_if(near, fits) > 2) return counts[bin];
    std::ranges::sort(near);
    return (2 * near[2]) + kChance;
  }

  Sums below(double magnitude) const {
    const std::size_t bin = bin_of(magnitude);
    if (bin + 1 >= sums_.size()) return sums_.back();
    const double low = edge(bin), part = std::max(magnitude - low, 0.0) / (edge(bin + 1) - low);
    const Sums &a = sums_[bin], &b = sums_[bin + 1];
    return {a.count + (part * (b.count - a.count)), a.support + (part * (b.support - a.support)),
            a.information + (part * (b.information - a.information))};
  }

  float unit_, knee_;
  double largest_;
  std::vector<Sums> sums_;
};

}  // namespace

Range entropy_range(const Distribution& values, const RangeSettings& settings) {
  const double non_zero = values.count() - values.zeros;
  const auto least = static_cast<float>(values.magnitude_at(std::floor(kMostClipped * non_zero)));
  if (least < 0x1p-100F || settings.levels > kMostLevels) return values.window(values.largest(), values.largest());
  const float unit = std::ldexp(1.0F, std::ilogb(least) - 10);
  const Density negative(values.negative, unit), positive(values.positive, unit);
  const double count = negative.count() + positive.count();

  const auto divergence = [&](double threshold) {
    const Range range = values.window(threshold, threshold);
    const double step = step_of(-range.low, range.high, settings);
    const double lost = negative.clipped(threshold) + positive.clipped(threshold);
    return negative.divergence(threshold, step) + positive.divergence(threshold, step) +
           (count * std::log1p(-lost / count));
  };
  double best = values.largest(), smallest = divergence(best);
  const std::uint32_t first = (std::bit_cast<std::uint32_t>(least) >> kThresholdShift) + 1;
  const std::uint32_t last = std::bit_cast<std::uint32_t>(static_cast<float>(best)) >> kThresholdShift;
  for (std::uint32_t bits = std::min(last, first + kMostThresholds - 1); bits >= first; --bits) {
    const double threshold = std::bit_cast<float>(bits << kThresholdShift);
    if (const double found = divergence(threshold); found < smallest) {
      smallest = found;
      best = threshold;
    }
  }
  return values.window(best, best);
}

}  // namespace octile
