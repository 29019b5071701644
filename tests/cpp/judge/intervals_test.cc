#include "judge/intervals.h"

#include <gtest/gtest.h>

#include <random>

namespace octile::judging {
namespace {

/// How often, in percent, the intervals of 400 experiments hold the truth.
template <typename Experiment>
double coverage(double truth, Experiment experiment) {
  std::mt19937 random(3);
  int held = 0;
  for (int i = 0; i < 400; ++i) {
    const Interval interval = experiment(random).interval;
    held += interval.low <= truth && truth <= interval.high ? 1 : 0;
  }
  return held / 4.0;
}

double chance(std::mt19937& random) { return static_cast<double>(random() % 10000) / 9999; }

TEST(Intervals, FewSamplesProveLittle) {
  EXPECT_NEAR(share_of(std::vector<Fraction>(8, {1, 1})).interval.low, 67.56, 0.01);
  EXPECT_NEAR(share_of(std::vector<Fraction>{{990, 1000}}).interval.low, 20.0, 0.3);
  EXPECT_EQ(mean_of(std::vector{40.0}, {0, 100}).interval.high, 100);
  EXPECT_NEAR(paired_change(0, 0, 100).interval.low, -1.92, 0.01);
}

TEST(Intervals, HoldTheTruthNineteenTimesInTwenty) {
  const auto pixels = [](std::mt19937& random) {
    std::vector<Fraction> images(8);
    for (Fraction& image : images) image = {8000 + 2000 * chance(random), 10000};
    return share_of(images);
  };
  const auto ratios = [](std::mt19937& random) {
    std::vector<Fraction> samples(16);
    for (Fraction& sample : samples) sample = {100 + 200 * chance(random), 1 + 2 * chance(random)};
    return decibels_of(samples);
  };
  const auto flips = [](std::mt19937& random) {
    std::size_t gained = 0, lost = 0;
    for (int i = 0; i < 300; ++i) {
      const double draw = chance(random);
      gained += draw < 0.02 ? 1 : 0;
      lost += draw > 0.95 ? 1 : 0;
    }
    return paired_change(gained, lost, 300);
  };
  const auto resampled = [](std::mt19937& random) {
    std::vector<double> values(12);
    for (double& value : values) value = chance(random);
    return bootstrap(values.size(), {0, 1}, [&](std::span<const int> draws) {
      double sum = 0;
      for (std::size_t i = 0; i < values.size(); ++i) sum += draws[i] * values[i];
      return sum / 12;
    });
  };
  EXPECT_NEAR(coverage(90, pixels), 95, 3);
  EXPECT_NEAR(coverage(20, ratios), 95, 3);
  EXPECT_NEAR(coverage(-3, flips), 95, 3);
  EXPECT_NEAR(coverage(0.5, resampled), 95, 3);
}

}  // namespace
}  // namespace octile::judging
