#include "calibrate/methods/distribution.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <initializer_list>

namespace octile {
namespace {

/// By bisection over the floats themselves, which takes 31 steps at any scale.
double ranked_magnitude(std::initializer_list<const Side*> sides, double rank) {
  double count = 0, largest = 0;
  for (const Side* side : sides) {
    count += side->count();
    largest = std::max(largest, side->largest());
  }
  if (rank >= count) return 0;
  if (rank <= 0) return largest;
  std::uint32_t low = 0, high = std::bit_cast<std::uint32_t>(static_cast<float>(largest));
  while (low < high) {
    const std::uint32_t middle = low + ((high - low + 1) / 2);
    double below = 0;
    for (const Side* side : sides) below += side->count_below(std::bit_cast<float>(middle));
    if (below <= count - rank - 0.5) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return std::bit_cast<float>(low);
}

}  // namespace

Side::Side(std::vector<Sketch::Bin> bins) : bins_(std::move(bins)), before_(bins_.size() + 1) {
  for (std::size_t i = 0; i < bins_.size(); ++i) before_[i + 1] = before_[i] + static_cast<double>(bins_[i].count);
}

Side::Place Side::place_of(double magnitude) const {
  const auto bin = std::ranges::partition_point(
      bins_, [&](const Sketch::Bin& one) { return one.high <= magnitude && one.low < magnitude; });
  const auto index = static_cast<std::size_t>(bin - bins_.begin());
  if (bin == bins_.end() || magnitude <= bin->low) return {index, 0};
  return {index, (magnitude - bin->low) / (static_cast<double>(bin->high) - bin->low)};
}

double Side::count_below(double magnitude) const {
  const auto [bin, fraction] = place_of(magnitude);
  return before_[bin] + (fraction > 0 ? fraction * static_cast<double>(bins_[bin].count) : 0);
}

Distribution Distribution::of(const Sketch& sketch) {
  const std::vector<Sketch::Bin> bins = sketch.bins();
  const auto first_positive = std::ranges::partition_point(bins, [](const Sketch::Bin& bin) { return bin.low < 0; });
  std::vector<Sketch::Bin> negative(std::make_reverse_iterator(first_positive), bins.rend());
  for (Sketch::Bin& bin : negative) bin = {-bin.high, -bin.low, bin.count};
  return {Side(std::move(negative)), Side({first_positive, bins.end()}), static_cast<double>(sketch.zeros())};
}

double Distribution::largest() const { return std::max(negative.largest(), positive.largest()); }

double Distribution::magnitude_at(double rank) const { return ranked_magnitude({&negative, &positive}, rank); }

double Distribution::value_at(double rank) const {
  return rank < negative.count() ? -ranked_magnitude({&negative}, rank)
                                 : ranked_magnitude({&positive}, count() - 1 - rank);
}

Range Distribution::window(double below, double above) const {
  return {0.0F - static_cast<float>(std::clamp(below, 0.0, negative.largest())),
          static_cast<float>(std::clamp(above, 0.0, positive.largest())) + 0.0F};
}

}  // namespace octile
