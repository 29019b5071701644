#include "calibrate/sketch.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace octile {
namespace {

constexpr std::int32_t kFineOctaves = 16;
/// 2^-6. Fine bins reach down to here at least, so that a mask of -3.4e38 does not blur the ordinary values.
constexpr std::int32_t kHighestFloor = 121;
constexpr std::uint64_t kNarrowLimit = std::numeric_limits<std::uint32_t>::max();

/// `to` is at least as wide as `from`, so each old bin lies within one new bin.
template <typename From, typename To>
void add_counts(const std::vector<From>& counts, BinLayout from, std::vector<To>& totals, BinLayout to) {
  if (counts.empty()) return;
  const std::size_t from_side = from.side(), to_side = to.side();
  for (std::size_t bin = 0; bin < from_side; ++bin) {
    const std::size_t target = to.bin_of(from.edge(bin));
    totals[target] += counts[bin];
    totals[to_side + target] += counts[from_side + bin];
  }
}

template <typename Count>
void move_counts(std::vector<Count>& counts, BinLayout from, BinLayout to) {
  std::vector<Count> moved(to.size());
  add_counts(counts, from, moved, to);
  counts = std::move(moved);
}

bool census_is_possible(const Census& census, std::uint64_t count) {
  if (census.zeros > count || count + census.non_finite < count) return false;
  if (count == 0) return census == Census{.non_finite = census.non_finite};
  if (!std::isfinite(census.low) || !std::isfinite(census.high) || census.low > census.high) return false;
  if (census.zeros > 0 && (census.low > 0 || census.high < 0)) return false;
  return (census.zeros == count) == (census.magnitude() == 0);
}

/// Whether the counts add up, lie within the extremes, and reach them.
bool counts_are_possible(const Sketch::State& state, BinLayout layout) {
  const auto position_of = [&](float value) {
    const auto bin = static_cast<std::int64_t>(layout.bin_of(std::abs(value))) + 1;
    return value == 0 ? 0 : value < 0 ? -bin : bin;
  };
  const std::int64_t first = position_of(state.census.low), last = position_of(state.census.high);
  const auto side = static_cast<std::int64_t>(layout.side());
  std::uint64_t left = state.count - state.census.zeros;
  for (std::int64_t bin = 0; bin < 2 * side; ++bin) {
    const std::int64_t position = bin < side ? bin + 1 : side - bin - 1;
    const std::uint64_t count = state.counts[static_cast<std::size_t>(bin)];
    if (count == 0 ? position == first || position == last : position < first || position > last) return false;
    if (count > left) return false;
    left -= count;
  }
  return left == 0;
}

}  // namespace

Sketch::Sketch(bool histogram) : histogram_(histogram) {}

BinLayout Sketch::layout_for(const Census& census) {
  const std::int32_t ceiling = (std::bit_cast<std::int32_t>(std::abs(census.magnitude())) >> 23) + 1;
  return {std::clamp(ceiling - kFineOctaves, 0, kHighestFloor), ceiling};
}

void Sketch::widen(BinLayout layout) {
  if (layout.ceiling <= layout_.ceiling) return;
  move_counts(recent_, layout_, layout);
  if (!settled_.empty()) move_counts(settled_, layout_, layout);
  layout_ = layout;
}

void Sketch::settle() {
  settled_.resize(recent_.size());
  add_counts(recent_, layout_, settled_, layout_);
  std::ranges::fill(recent_, 0);
  unsettled_ = 0;
}

void Sketch::make_room(std::uint64_t values) {
  if (unsettled_ + values > kNarrowLimit) settle();
  unsettled_ += values;
}

void Sketch::add(std::span<const float> values) {
  values_ += values.size();
  if (!histogram_) {
    census_.merge(take_census(values));
    return;
  }
  // The kernel stops only for a new octave, and looking ahead spares most of those stops.
  const auto widen_for_next = [&] {
    widen(layout_for(take_census(values.first(std::min(values.size(), 64 * kBinningChunk)))));
  };
  if (recent_.empty()) widen_for_next();
  while (!values.empty()) {
    const auto part = values.first(std::min<std::size_t>(values.size(), 1U << 30));
    make_room(part.size());
    const std::size_t taken = count_into_bins(part, layout_, recent_, census_);
    unsettled_ -= part.size() - taken;
    values = values.subspan(taken);
    if (taken < part.size()) widen_for_next();
  }
}

void Sketch::merge(const Sketch& other) {
  if (other.values_ == 0) return;
  if (values_ == 0) {
    *this = other;
    return;
  }
  values_ += other.values_;
  census_.merge(other.census_);
  histogram_ = histogram_ && other.histogram_;
  if (!histogram_) {
    recent_ = std::vector<std::uint32_t>();
    settled_ = std::vector<std::uint64_t>();
    return;
  }
  widen(other.layout_);
  if (!other.settled_.empty()) {
    settled_.resize(recent_.size());
    add_counts(other.settled_, other.layout_, settled_, layout_);
  }
  make_room(other.unsettled_);
  add_counts(other.recent_, other.layout_, recent_, layout_);
}

bool Sketch::has_histogram() const { return histogram_; }
std::uint64_t Sketch::count() const { return values_ - census_.non_finite; }
std::uint64_t Sketch::zeros() const { return census_.zeros; }
std::uint64_t Sketch::non_finite() const { return census_.non_finite; }
Range Sketch::extremes() const { return census_.any_finite() ? Range{census_.low, census_.high} : Range{}; }

std::vector<Sketch::Bin> Sketch::bins() const {
  std::vector<Bin> bins;
  if (recent_.empty()) return bins;
  bins.reserve(recent_.size());
  const auto append = [&](float low, float high, std::uint64_t count) {
    if (count > 0) bins.push_back({std::max(low, census_.low), std::min(high, census_.high), count});
  };
  const std::size_t side = layout_.side();
  for (std::size_t bin = side; bin-- > 0;) append(-layout_.edge(bin + 1), -layout_.edge(bin), count_at(side + bin));
  for (std::size_t bin = 0; bin < side; ++bin) append(layout_.edge(bin), layout_.edge(bin + 1), count_at(bin));
  return bins;
}

std::size_t Sketch::most_bytes(bool histogram) {
  const BinLayout widest{kHighestFloor, kHighestFloor + kFineOctaves};
  return sizeof(Sketch) + (histogram ? widest.size() * (sizeof(std::uint32_t) + sizeof(std::uint64_t)) : 0);
}

Sketch::State Sketch::state() const {
  State state{histogram_, count(), census_, {}};
  if (!histogram_ || count() == zeros()) return state;
  state.counts.resize(recent_.size());
  for (std::size_t bin = 0; bin < recent_.size(); ++bin) state.counts[bin] = count_at(bin);
  return state;
}

std::optional<Sketch> Sketch::restore(State state) {
  if (!census_is_possible(state.census, state.count)) return std::nullopt;
  const BinLayout layout = layout_for(state.census);
  const bool binned = state.histogram && state.count > state.census.zeros;
  if (state.counts.size() != (binned ? layout.size() : 0)) return std::nullopt;
  if (binned && !counts_are_possible(state, layout)) return std::nullopt;

  Sketch sketch(state.histogram);
  sketch.values_ = state.count + state.census.non_finite;
  sketch.census_ = state.census;
  if (!binned) return sketch;
  sketch.widen(layout);
  if (state.count > kNarrowLimit) {
    sketch.settled_ = std::move(state.counts);
  } else {
    std::ranges::transform(state.counts, sketch.recent_.begin(), [](auto n) { return static_cast<std::uint32_t>(n); });
    sketch.unsettled_ = state.count;
  }
  return sketch;
}

}  // namespace octile
