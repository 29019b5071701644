#include "judge/intervals.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "judge/fidelity.h"
#include "kernels/random.h"

namespace octile::judging {
namespace {

constexpr double kNormalQuantile = 1.959964;
constexpr int kResamplings = 200;

/// Of Student's distribution, for at least two samples.
double student_quantile(std::size_t samples) {
  constexpr std::array kFirst = {12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306};
  if (samples - 2 < kFirst.size()) return kFirst[samples - 2];
  const auto freedom = static_cast<double>(samples - 1);
  return kNormalQuantile + 2.372 / freedom + 3.1 / (freedom * freedom);
}

Estimate within_limits(double value, double error, std::size_t samples, Interval limits) {
  if (samples < 2 || !std::isfinite(error)) return {value, limits};
  const double reach = student_quantile(samples) * error;
  return {value, {std::max(value - reach, limits.low), std::min(value + reach, limits.high)}};
}

Fraction total_of(std::span<const Fraction> samples) {
  Fraction total;
  for (const Fraction& each : samples) total = {total.above + each.above, total.below + each.below};
  return total;
}

/// The standard error of the ratio of the totals, for at least two samples.
double ratio_error(std::span<const Fraction> samples, Fraction total) {
  double squares = 0;
  for (const Fraction& each : samples) squares += std::pow(each.above - total.above / total.below * each.below, 2);
  const auto count = static_cast<double>(samples.size());
  return std::sqrt(squares * count / (count - 1)) / total.below;
}

double deviation_of(std::span<const double> values, double mean) {
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / static_cast<double>(values.size() - 1));
}

double average_of(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

}  // namespace

Interval wilson_interval(double share, double count) {
  if (count <= 0) return {0, 100};
  const double pull = kNormalQuantile * kNormalQuantile / count;
  const double centre = (share + pull / 2) / (1 + pull);
  const double reach = std::sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull);
  return {100 * std::clamp(centre - reach, 0.0, share), 100 * std::clamp(centre + reach, share, 1.0)};
}

Estimate share_of(std::span<const Fraction> samples) {
  const Fraction total = total_of(samples);
  if (total.below <= 0) return {samples.empty() ? 0.0 : 100.0, {0, 100}};
  const double share = std::clamp(total.above / total.below, 0.0, 1.0);
  double independent = samples.size() < 2 ? 1 : total.below;
  if (samples.size() >= 2 && total.below > static_cast<double>(samples.size())) {
    const double error = ratio_error(samples, total) * student_quantile(samples.size()) / kNormalQuantile;
    if (error > 0) independent = std::clamp(share * (1 - share) / (error * error), 1.0, total.below);
  }
  return {100 * share, wilson_interval(share, independent)};
}

Estimate decibels_of(std::span<const Fraction> samples) {
  const Fraction total = total_of(samples);
  const double value = decibels(total.above, total.below);
  const bool varies = samples.size() >= 2 && std::abs(value) < kUnchangedDb;
  const double error = varies ? 10 / std::log(10.0) * ratio_error(samples, total) * total.below / total.above : 0;
  return within_limits(value, error, samples.size(), {-kUnchangedDb, kUnchangedDb});
}

Estimate mean_of(std::span<const double> values, Interval limits) {
  if (values.size() < 2) return {values.empty() ? 0 : values.front(), limits};
  const double mean = average_of(values);
  return within_limits(mean, deviation_of(values, mean) / std::sqrt(values.size()), values.size(), limits);
}

Estimate paired_change(std::size_t gained, std::size_t lost, std::size_t count) {
  if (count == 0) return {0, {-100, 100}};
  const auto up = static_cast<double>(gained), down = static_cast<double>(lost), all = static_cast<double>(count);
  // Half a trial is added to each of the four outcomes, so that no change at all still leaves an interval.
  const double padded = all + 2, centre = (up - down) / padded, value = (up - down) / all;
  const double reach = kNormalQuantile * std::sqrt(up + down + 1 - (up - down) * centre) / padded;
  return {100 * value, {100 * std::clamp(centre - reach, -1.0, value), 100 * std::clamp(centre + reach, value, 1.0)}};
}

Estimate bootstrap(std::size_t count, Interval limits, const std::function<double(std::span<const int>)>& statistic) {
  std::vector<int> draws(count, 1);
  const double value = statistic(draws);
  if (count < 2) return {value, limits};
  std::vector<double> values;
  std::uint64_t state = 0;
  for (int round = 0; round < kResamplings; ++round) {
    std::ranges::fill(draws, 0);
    for (std::size_t i = 0; i < count; ++i) ++draws[scramble(state++) % count];
    values.push_back(statistic(draws));
  }
  // Resampling understates the variance by (n - 1) / n.
  const double widening = std::sqrt(static_cast<double>(count) / static_cast<double>(count - 1));
  return within_limits(value, widening * deviation_of(values, average_of(values)), count, limits);
}

}  // namespace octile::judging
