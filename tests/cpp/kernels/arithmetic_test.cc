#include <algorithm>
#include <cmath>
#include <limits>

#include "each_target.h"
#include "kernels/compare.h"
#include "kernels/gram.h"
#include "kernels/matrix.h"
#include "kernels/quantize.h"

namespace octile {
namespace {

using Floats = std::vector<float>;
constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

class Arithmetic : public EachTarget {};
INSTANTIATE_TEST_SUITE_P(On, Arithmetic, EachTarget::targets(), EachTarget::name);

TEST_P(Arithmetic, ComparisonMatchesAPlainLoop) {
  for (const std::size_t size : kAwkwardSizes) {
    Floats reference = normal_values(size), measured = normal_values(size);
    if (size % 2 == 1) reference[size / 2] = measured[size / 2] = -kInfinity;
    ErrorSums plain;
    for (std::size_t i = 0; i < size; ++i) {
      const double r = reference[i], m = measured[i];
      if (std::isfinite(r)) plain += {r * r, (r - m) * (r - m), r * m, m * m};
    }
    const ErrorSums sums = compare_values(reference, measured);
    EXPECT_NEAR(sums.signal, plain.signal, 1e-9);
    EXPECT_NEAR(sums.noise, plain.noise, 1e-9);
    EXPECT_NEAR(sums.dot, plain.dot, 1e-9);
    EXPECT_NEAR(sums.measured, plain.measured, 1e-9);
  }
  const ErrorSums broken = compare_values(Floats{3, 4}, Floats{kNan, 4});
  EXPECT_EQ(broken.signal, 25);
  EXPECT_EQ(broken.noise, kInfinity);
  EXPECT_TRUE(std::isfinite(compare_values(Floats{3e38F}, Floats{-3e38F}).noise));
}

TEST_P(Arithmetic, QuantizingMatchesAPlainLoop) {
  struct Grid {
    float scale;
    int zero_point, lowest, highest;
  };
  for (const auto [scale, zero_point, lowest, highest] :
       {Grid{0.013F, 131, 0, 255}, Grid{0.25F, -3, -64, 64}, Grid{1e-4F, 30000, 0, 65535}}) {
    for (const std::size_t size : kAwkwardSizes) {
      Floats in = normal_values(size);
      const Floats awkward{0.125F, 0.375F, -0.125F, -0.625F, kInfinity, -kInfinity, kNan, 3e38F};
      std::copy_n(awkward.begin(), std::min(size, awkward.size()), in.begin());
      Floats out(size + 1, 7);
      std::vector<std::int8_t> codes(size + 1, 7);
      fake_quantize(in, std::span(out).first(size), scale, zero_point, lowest, highest);
      round_to_codes(in, std::span(codes).first(size), scale, zero_point, lowest, highest);
      for (std::size_t i = 0; i < size; ++i) {
        const double steps = std::isnan(in[i]) ? 0 : std::nearbyint(in[i] / scale);
        const auto code = static_cast<int>(std::clamp<double>(steps + zero_point, lowest, highest));
        ASSERT_EQ(out[i], static_cast<float>(code - zero_point) * scale) << in[i];
        ASSERT_EQ(codes[i], static_cast<std::int8_t>(code)) << in[i];
      }
      EXPECT_EQ(out.back(), 7);
      EXPECT_EQ(codes.back(), 7);
    }
  }
}

TEST_P(Arithmetic, ExtremesSkipWhatIsNotFinite) {
  const Extremes some = extremes_of(Floats{kNan, 2, -kInfinity, 5}), none = extremes_of(Floats{kNan});
  EXPECT_EQ(Floats({some.low, some.high, none.low, none.high}), Floats({2, 5, 0, 0}));
}

TEST_P(Arithmetic, NoiseIsWhiteWithUnitVariance) {
  constexpr std::size_t kCount = 100'000;
  const Floats zeros(kCount), one{1};
  Floats noise(kCount), other(kCount);
  add_noise(zeros, noise, one, kCount, 1);
  add_noise(zeros, other, one, kCount, 2);
  const ErrorSums seeds = compare_values(noise, other);
  EXPECT_NEAR(seeds.signal / kCount, 1, 0.015);
  EXPECT_NEAR(seeds.dot / kCount, 0, 0.015);
  EXPECT_NEAR(compare_values(noise, Floats(kCount, 1)).dot / kCount, 0, 0.015);
  for (const std::size_t lag : {1, 2, 16, 56, 768}) {
    EXPECT_NEAR(compare_values(std::span(noise).first(kCount - lag), std::span(noise).subspan(lag)).dot / kCount, 0,
                0.015);
  }
}

TEST_P(Arithmetic, NoiseFollowsEachChannelsSigma) {
  const Floats sigmas = normal_values(19, 5);
  for (const std::size_t inner : {1, 5, 49}) {
    const Floats in = normal_values(3 * sigmas.size() * inner);
    Floats unit(in.size()), out = in;
    add_noise(unit, unit, Floats{1}, 1, 7);
    add_noise(out, out, sigmas, inner, 7);
    for (std::size_t i = 0; i < in.size(); ++i) ASSERT_NEAR(out[i], in[i] + (unit[i] * sigmas[i / inner % 19]), 1e-5);
  }
}

TEST_P(Arithmetic, ProductMatchesAPlainLoop) {
  for (const std::size_t rows : {1, 5, 6, 8, 9, 16, 23}) {
    for (const std::size_t columns : {16, 32, 48, 64}) {
      const std::size_t depth = random() % 20;
      const Floats a = normal_values(rows * depth), b = normal_values(depth * columns);
      for (const Factor factor : {Factor{a.data(), depth, 1}, Factor{a.data(), 1, rows}}) {
        const Floats before = normal_values(rows * columns);
        Floats c = before;
        multiply_add(c.data(), -1, factor, b.data(), {rows, columns, depth});
        for (std::size_t i = 0; i < c.size(); ++i) {
          double expected = before[i];
          for (std::size_t k = 0; k < depth; ++k) {
            expected -=
                a[(i / columns * factor.row_stride) + (k * factor.depth_stride)] * b[(k * columns) + (i % columns)];
          }
          ASSERT_NEAR(c[i], expected, 2e-5);
        }
      }
    }
  }
}

TEST_P(Arithmetic, GramMatchesAPlainLoopInColumnsOfAnySize) {
  constexpr std::size_t kColumns = 48, kUsed = 46;
  const auto size_of = [](std::size_t column) { return std::ldexp(1.0F, static_cast<int>(column) - 24); };
  for (const std::size_t rows : {std::size_t{1}, std::size_t{49}, kMostGramRows}) {
    Floats panel = normal_values(rows * kColumns), origins = normal_values(kColumns), sums(kColumns);
    for (std::size_t i = 0; i < panel.size(); ++i) panel[i] *= size_of(i % kColumns);
    for (std::size_t i = 0; i < kColumns; ++i) origins[i] *= size_of(i);
    const auto centred = [&](std::size_t row, std::size_t i) { return panel[(row * kColumns) + i] - origins[i]; };
    CodedPanel coded{};
    encode_centred(panel.data(), rows, kColumns, origins.data(), sums.data(), coded);
    Floats gram(kColumns * kColumns);
    add_gram(gram.data(), coded, kUsed, coded);
    for (std::size_t at = 0; at < gram.size(); ++at) {
      const std::size_t i = at / kColumns, j = at % kColumns;
      double product = 0, sum = 0;
      for (std::size_t row = 0; row < rows; ++row) {
        product += i < kUsed ? centred(row, i) * centred(row, j) : 0;
        sum += centred(row, j);
      }
      ASSERT_NEAR(gram[at], product, 1e-3 * static_cast<double>(rows) * size_of(i) * size_of(j)) << rows;
      ASSERT_NEAR(sums[j], sum, 1e-3 * size_of(j));
    }
  }
}

TEST_P(Arithmetic, GramHoldsTheLargestSumsAndKeepsNanToItsColumn) {
  Floats panel(kMostGramRows * kPadding, -2), origins(kPadding), sums(kPadding), gram(kPadding * kPadding);
  panel[1] = kNan;
  panel[2] = kInfinity;
  CodedPanel coded{};
  encode_centred(panel.data(), kMostGramRows, kPadding, origins.data(), sums.data(), coded);
  add_gram(gram.data(), coded, kPadding, coded);
  EXPECT_NEAR(gram[0], 4.0 * kMostGramRows, 1e-3);
  EXPECT_TRUE(std::isnan(gram[1]) && std::isnan(gram[2]));
  EXPECT_EQ(gram[3], gram[0]);
}

TEST_P(Arithmetic, RoundingStepMatchesAPlainLoop) {
  const Floats weights = normal_values(32), carried = normal_values(32), scales(32, 0.25F), least(32, -4), most(32, 3);
  Floats errors = weights, codes = carried, residuals(32, 1);
  errors[0] = kInfinity;
  round_step({errors.data(), codes.data(), scales.data(), least.data(), most.data(), residuals.data(), 2}, 32);
  EXPECT_EQ(Floats({errors[0], codes[0], residuals[0]}), Floats({0, 3, 1}));
  for (std::size_t i = 1; i < 32; ++i) {
    const float wanted = weights[i] + (carried[i] / 2), code = std::clamp(std::nearbyint(wanted * 4), -4.0F, 3.0F);
    ASSERT_EQ(codes[i], code);
    ASSERT_EQ(errors[i], weights[i] - (code / 4));
    ASSERT_NEAR(residuals[i], 1 + std::pow(2 * (wanted - (code / 4)), 2), 1e-5);
  }
}

}  // namespace
}  // namespace octile
