#include "verify/compare/channel_fit.h"

#include <algorithm>
#include <cmath>

namespace octile {
namespace {

// A channel that follows the exact one less closely than this was lost rather than rescaled.
constexpr double kLeastSquaredCorrelation = 0.25;
// Noise over signal. Nobody equalises by less than a hundredth.
constexpr double kLeastChange = 1e-4;
// Offsets are rare, and would hide the bias that rounded weights cause.
constexpr double kOffsetGain = 10;

struct Channels {
  std::size_t count = 0;
  std::size_t run = 1;  ///< of neighbouring values in one channel
};

Channels channels_of(std::span<const std::int64_t> shape, std::size_t side) {
  if (shape.size() < 2) return {};
  const std::size_t axis = side == 0 ? 1 : shape.size() - 1;
  return {static_cast<std::size_t>(shape[axis]), element_count(shape.subspan(axis + 1))};
}

template <typename Visit>
void for_each_value(Channels channels, std::size_t size, Visit visit) {
  for (std::size_t at = 0; at < size;) {
    for (std::size_t channel = 0; channel < channels.count; ++channel) {
      for (const std::size_t end = at + channels.run; at < end; ++at) visit(channel, at);
    }
  }
}

}  // namespace

ChannelFit::Candidate ChannelFit::solve(const std::vector<Sums>& channels, bool with_offsets) {
  Candidate fit;
  double values = 0;
  for (const Sums& sums : channels) {
    const double weight = with_offsets ? 1 / sums.count : 0;
    const double xx = sums.xx - sums.x * sums.x * weight;
    const double xy = sums.xy - sums.x * sums.y * weight;
    const double yy = sums.yy - sums.y * sums.y * weight;
    // Where rounding drowned a channel, or it never fired, its factor is unknown and may be far from 1. Matching its
    // power then keeps its error near its own size, in both directions.
    const bool follows = xy > 0 && xy * xy > kLeastSquaredCorrelation * xx * yy;
    const double factor = !(xx > 0) ? 1 : follows ? xy / xx : std::sqrt(std::max(yy, 0.0) / xx);
    const double inverse = xx > 0 && factor > 0 ? 1 / factor : 0;
    const double mean = sums.x * weight;
    fit.lines.push_back({static_cast<float>(factor), static_cast<float>(inverse), static_cast<float>(mean),
                         static_cast<float>(sums.y * weight)});
    fit.noise += std::max(0.0, yy * inverse * inverse - 2 * xy * inverse + xx);
    values += sums.count;
  }
  // With few values a channel, a fit would explain anything.
  const double freedom = values - static_cast<double>(channels.size()) * (with_offsets ? 2 : 1);
  fit.noise = freedom >= values / 2 ? fit.noise * values / freedom : INFINITY;
  return fit;
}

void ChannelFit::learn(const Activation& exact, std::span<const float> changed, double least_gain_db) {
  lines_.clear();
  double best = INFINITY;
  for (std::size_t side = 0; side < sums_.size(); ++side) {
    const Channels channels = channels_of(exact.shape, side);
    std::vector<Sums>& all = sums_[side];
    varies_[side] = varies_[side] || channels.count == 0 || (!all.empty() && all.size() != channels.count);
    if (varies_[side]) continue;
    all.resize(channels.count);
    for_each_value(channels, changed.size(), [&](std::size_t channel, std::size_t at) {
      const double x = exact.values[at];
      const double y = changed[at];
      Sums& sums = all[channel];
      sums = {sums.count + 1, sums.x + x, sums.y + y, sums.xx + x * x, sums.xy + x * y, sums.yy + y * y};
    });
    double unfitted = 0;
    double signal = 0;
    for (const Sums& sums : all) {
      unfitted += sums.yy - 2 * sums.xy + sums.xx;
      signal += sums.xx;
    }
    if (unfitted < kLeastChange * signal) continue;
    best = std::min(best, unfitted / std::pow(10.0, least_gain_db / 10));
    Candidate fit = solve(all, false);
    if (Candidate shifted = solve(all, true); shifted.noise * kOffsetGain < std::min(fit.noise, unfitted))
      fit = std::move(shifted);
    if (!(fit.noise < best)) continue;
    best = fit.noise;
    side_ = side;
    lines_ = std::move(fit.lines);
  }
}

template <typename Function>
void ChannelFit::transform(const Activation& in, std::span<float> out, Function function) const {
  const Channels channels = channels_of(in.shape, side_);
  if (found() && channels.count == lines_.size()) {
    for_each_value(channels, out.size(),
                   [&](std::size_t channel, std::size_t at) { out[at] = function(in.values[at], lines_[channel]); });
  } else if (in.values.data() != out.data()) {
    std::copy_n(in.values.data(), in.values.size(), out.data());
  }
}

void ChannelFit::apply(const Activation& in, std::span<float> out) const {
  transform(in, out, [](float value, const Line& line) { return (value - line.x) * line.factor + line.y; });
}

void ChannelFit::undo(const Activation& in, std::span<float> out) const {
  transform(in, out, [](float value, const Line& line) { return (value - line.y) * line.inverse + line.x; });
}

}  // namespace octile
