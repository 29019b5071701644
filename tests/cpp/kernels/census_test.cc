#include "kernels/census.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>

#include "each_target.h"
#include "kernels/moments.h"

namespace octile {
namespace {

using Limits = std::numeric_limits<float>;
using Floats = std::vector<float>;

class Statistics : public EachTarget {
 protected:
  std::vector<Floats> cases() {
    const float special[] = {0.0F,
                             -0.0F,
                             Limits::infinity(),
                             -Limits::infinity(),
                             Limits::quiet_NaN(),
                             1e-9F,
                             Limits::lowest(),
                             Limits::max(),
                             -Limits::quiet_NaN(),
                             Limits::denorm_min(),
                             -1e-40F};
    std::vector<Floats> all;
    for (const std::size_t size : kAwkwardSizes) {
      for (const float mean : {0.0F, 9.0F, -9.0F}) all.push_back(normal_values(size, mean));
      for (const float value : special) {
        all.emplace_back(size, value);
        all.push_back(normal_values(size, random() % 2 == 0 ? 9.0F : -9.0F));
        if (size > 0) all.back()[random() % size] = value;
      }
      all.push_back(normal_values(size));
      for (float& value : all.back()) value = std::clamp(8 * value, 0.0F, 6.0F);
      all.emplace_back(size);
      for (float& value : all.back()) value = std::bit_cast<float>(static_cast<std::uint32_t>(random()));
    }
    // Spread values are counted in another way than crowds, and a long tensor goes back and forth between the two.
    for (const float value : special) {
      all.push_back(normal_values((40 * kBinningChunk) + 5));
      std::fill_n(&all.back()[(3 * kBinningChunk) + 7], 2 * kBinningChunk, value);
      all.back()[random() % all.back().size()] = value;
    }
    return all;
  }
};
INSTANTIATE_TEST_SUITE_P(On, Statistics, EachTarget::targets(), EachTarget::name);

Census plain_census(std::span<const float> values) {
  Census census;
  for (const float value : values) {
    census.merge(std::isfinite(value) ? Census{value, value, value == 0 ? 1U : 0U} : Census{.non_finite = 1});
  }
  return census;
}

std::vector<std::uint32_t> plain_counts(std::span<const float> values, BinLayout layout) {
  std::vector<std::uint32_t> counts(layout.size());
  for (const float value : values) {
    if (value == 0 || !std::isfinite(value)) continue;
    const auto bits = std::bit_cast<std::uint32_t>(value);
    const std::size_t exponent = (bits >> 23) & 0xff, floor = layout.floor;
    const std::size_t bin = exponent < floor ? exponent : floor + ((exponent - floor) * 256) + ((bits >> 15) & 0xff);
    ++counts.at(bin + (value < 0 ? layout.side() : 0));
  }
  return counts;
}

TEST_P(Statistics, CensusMatchesAPlainLoop) {
  for (const Floats& values : cases()) {
    const Census census = take_census(values);
    ASSERT_TRUE(census == plain_census(values)) << values.size();
    ASSERT_FALSE(census.low == 0 && std::signbit(census.low));
    ASSERT_FALSE(census.high == 0 && std::signbit(census.high));
  }
}

TEST_P(Statistics, BinsMatchAPlainLoop) {
  const BinLayout layout{121, 255};
  for (const Floats& values : cases()) {
    std::vector<std::uint32_t> counts(layout.size());
    Census census;
    ASSERT_EQ(count_into_bins(values, layout, counts, census), values.size());
    ASSERT_TRUE(census == plain_census(values)) << values.size();
    ASSERT_TRUE(counts == plain_counts(values, layout)) << values.size();
  }
}

TEST_P(Statistics, BinningStopsBeforeAValueThatIsTooLarge) {
  const BinLayout layout{115, 131};
  for (const std::size_t place : {0, 1023, 1024, 4999}) {
    Floats values = normal_values(5000);
    values[place] = -16;
    std::vector<std::uint32_t> counts(layout.size());
    Census census;
    const std::size_t taken = count_into_bins(values, layout, counts, census);
    ASSERT_LE(taken, place);
    ASSERT_LT(place - taken, kBinningChunk);
    EXPECT_TRUE(census == plain_census(std::span(values).first(taken)));
    EXPECT_TRUE(counts == plain_counts(std::span(values).first(taken), layout));
  }
}

TEST_P(Statistics, ChannelMomentsMatchAPlainLoop) {
  for (const std::size_t channels : {1, 3, 16, 37}) {
    for (const std::size_t inner : {1, 2, 16, 49}) {
      const Floats values = normal_values(11 * channels * inner, 50);
      Floats lows(channels, Limits::infinity()), highs(channels, -Limits::infinity());
      std::vector<double> sums(channels), squares(channels);
      add_channel_moments(values, inner, {lows, highs, sums, squares});
      for (std::size_t c = 0; c < channels; ++c) {
        Floats own;
        for (std::size_t i = 0; i < values.size(); ++i) {
          if (i / inner % channels == c) own.push_back(values[i]);
        }
        for (const double value : own) {
          sums[c] -= value;
          squares[c] -= value * value;
        }
        ASSERT_EQ(lows[c], std::ranges::min(own));
        ASSERT_EQ(highs[c], std::ranges::max(own));
        ASSERT_NEAR(sums[c], 0, 1e-8);
        ASSERT_NEAR(squares[c], 0, 1e-6);
      }
    }
  }
}

TEST_P(Statistics, ExactSumsIgnoreOrderAndKeepSmallTerms) {
  constexpr std::size_t kCount = 11;
  std::vector<std::vector<double>> calls{std::vector<double>(kCount, 0x1p-40)};
  for (int call = 0; call < 100; ++call) {
    std::vector<double> terms;
    for (const float value : normal_values(kCount)) terms.push_back(std::ldexp(value / 3.0, call - 45));
    calls.push_back(terms);
    for (double& term : terms) term = -term;
    calls.push_back(terms);
  }
  std::ranges::shuffle(calls, random);
  std::vector<double> slices(kSlices * kCount), expected(slices.size());
  for (const auto& terms : calls) add_exactly(terms, 0x1p-48, slices);
  std::fill(expected.end() - kCount, expected.end(), 0x1p-40);
  EXPECT_EQ(slices, expected);
}

}  // namespace
}  // namespace octile
