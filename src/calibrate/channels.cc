#include "calibrate/channels.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <tuple>

#include "kernels/moments.h"

namespace octile {
namespace {

constexpr double kSumUnit = 0x1p-48;
constexpr double kSquareUnit = 0x1p-56;

template <typename T>
bool all_finite(const T& values) {
  return std::ranges::all_of(values, [](auto value) { return std::isfinite(value); });
}

}  // namespace

ChannelSketch::ChannelSketch(int axis) : state_{.axis = axis} {}

ChannelSketch ChannelSketch::of_lines(int axis, std::span<const Line> lines) {
  ChannelSketch made(axis);
  made.expect_channels(lines.size());
  State& state = made.state_;
  state.count = lines.front().sketch->state_.count;
  const auto count = static_cast<double>(state.count);
  for (std::size_t c = 0; c < lines.size(); ++c) {
    const auto& [sketch, channel, scale, shift] = lines[c];
    const State& from = sketch->state_;
    std::tie(state.lows[c], state.highs[c]) =
        std::minmax({(scale * from.lows[channel]) + shift, (scale * from.highs[channel]) + shift});
    const double mean = scale * sketch->average(from.sums, channel);
    const double square = sketch->average(from.squares, channel) * scale * scale;
    state.sums[c] = count * (mean + shift);
    state.squares[c] = count * (square + (((2 * mean) + shift) * shift));
  }
  return made;
}

void ChannelSketch::spoil() { state_ = {.axis = state_.axis, .spoilt = true}; }

bool ChannelSketch::expect_channels(std::size_t channels) {
  if (state_.count == 0) {
    state_.lows.assign(channels, std::numeric_limits<float>::infinity());
    state_.highs.assign(channels, -std::numeric_limits<float>::infinity());
    state_.sums.assign(kSlices * channels, 0);
    state_.squares.assign(kSlices * channels, 0);
  }
  return state_.lows.size() == channels;
}

void ChannelSketch::add(std::span<const float> values, std::span<const std::int64_t> shape) {
  if (state_.spoilt || values.empty()) return;
  const auto rank = static_cast<int>(shape.size());
  if (state_.axis < -rank || state_.axis >= rank || element_count(shape) != values.size()) return spoil();
  const auto axis = static_cast<std::size_t>(state_.axis < 0 ? state_.axis + rank : state_.axis);
  const auto channels = static_cast<std::size_t>(shape[axis]);
  if (!expect_channels(channels)) return spoil();

  std::vector<double> terms(2 * channels);
  const auto sums = std::span(terms).first(channels), squares = std::span(terms).last(channels);
  add_channel_moments(values, element_count(shape.subspan(axis + 1)), {state_.lows, state_.highs, sums, squares});
  if (!all_finite(squares)) return spoil();
  add_exactly(sums, kSumUnit, state_.sums);
  add_exactly(squares, kSquareUnit, state_.squares);
  state_.count += values.size() / channels;
}

void ChannelSketch::merge(const ChannelSketch& other) {
  const State& more = other.state_;
  if (state_.spoilt || more.spoilt || more.axis != state_.axis) return spoil();
  if (more.count == 0) return;
  if (!expect_channels(more.lows.size())) return spoil();
  std::ranges::transform(state_.lows, more.lows, state_.lows.begin(), std::ranges::min);
  std::ranges::transform(state_.highs, more.highs, state_.highs.begin(), std::ranges::max);
  std::ranges::transform(state_.sums, more.sums, state_.sums.begin(), std::plus());
  std::ranges::transform(state_.squares, more.squares, state_.squares.begin(), std::plus());
  state_.count += more.count;
}

int ChannelSketch::axis() const { return state_.axis; }
bool ChannelSketch::usable() const { return state_.count > 0; }

double ChannelSketch::average(const std::vector<double>& slices, std::size_t channel) const {
  double total = 0;
  for (std::size_t slice = 0; slice < kSlices; ++slice) total += slices[(slice * state_.lows.size()) + channel];
  return total / static_cast<double>(state_.count);
}

std::vector<Range> ChannelSketch::extremes() const {
  std::vector<Range> ranges(state_.lows.size());
  // Adding zero drops the sign of a zero, which depends on the order of the values.
  for (std::size_t c = 0; c < ranges.size(); ++c) ranges[c] = {state_.lows[c] + 0.0F, state_.highs[c] + 0.0F};
  return ranges;
}

std::vector<float> ChannelSketch::means() const {
  std::vector<float> means(state_.lows.size());
  for (std::size_t c = 0; c < means.size(); ++c) means[c] = static_cast<float>(average(state_.sums, c));
  return means;
}

std::vector<float> ChannelSketch::variances() const {
  std::vector<float> variances(state_.lows.size());
  for (std::size_t c = 0; c < variances.size(); ++c) {
    if (state_.lows[c] == state_.highs[c]) continue;
    const double mean = average(state_.sums, c);
    const double variance = average(state_.squares, c) - (mean * mean);
    variances[c] = static_cast<float>(std::clamp<double>(variance, 0, std::numeric_limits<float>::max()));
  }
  return variances;
}

std::optional<ChannelSketch> ChannelSketch::restore(State state) {
  const std::size_t channels = state.lows.size();
  if ((channels == 0) != (state.count == 0) || (state.spoilt && channels > 0)) return std::nullopt;
  if (state.sums.size() != kSlices * channels || state.squares.size() != kSlices * channels) return std::nullopt;
  if (!all_finite(state.lows) || !all_finite(state.highs)) return std::nullopt;
  if (!all_finite(state.sums) || !all_finite(state.squares)) return std::nullopt;
  if (!std::ranges::equal(state.lows, state.highs, std::less_equal())) return std::nullopt;
  ChannelSketch sketch;
  sketch.state_ = std::move(state);
  return sketch;
}

}  // namespace octile
