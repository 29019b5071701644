#include "calibrate/ranges.h"

#include <random>
#include <string>

#include "kernels/compare.h"
#include "kernels/quantize.h"
#include "plain_ranges.h"
#include "support/errors.h"

namespace octile {
namespace {

using plain::Floats;
using Limits = std::numeric_limits<float>;

constexpr Method kMethods[] = {Method::minmax, Method::percentile, Method::mse,    Method::entropy, Method::no_clip,
                               Method::l2,     Method::kld_m0,     Method::kld_m1, Method::kld_m2,  Method::cdf};

float silu(float x) { return x / (1 + std::exp(-x)); }

Sketch sketch_of(const Floats& values) {
  Sketch sketch;
  sketch.add(values);
  return sketch;
}

float draw(std::string_view kind, std::mt19937& random) {
  const float normal = std::normal_distribution<float>()(random);
  const float heavy = normal * std::exp(0.4F * std::normal_distribution<float>()(random));
  if (kind == "relu") return std::max(heavy, 0.0F);
  if (kind == "relu6") return std::clamp(3 * heavy, 0.0F, 6.0F);
  if (kind == "padded_relu") return random() % 4 == 0 ? 0.31F : std::max(heavy, 0.0F);
  if (kind == "silu") return silu(2 * heavy);
  if (kind == "negative") return -300 * std::exp(0.7F * normal);
  return kind == "heavy" ? heavy : normal;
}

struct Drawn {
  Floats sorted;
  Sketch sketch;
};

const Drawn& tensor_of(const std::string& kind) {
  static std::map<std::string, Drawn> made;
  const auto [entry, added] = made.try_emplace(kind);
  if (added) {
    std::mt19937 random(1);
    Floats& values = entry->second.sorted;
    for (int i = 0; i < 100'000; ++i) values.push_back(draw(kind, random));
    entry->second.sketch.add(values);
    std::ranges::sort(values);
  }
  return entry->second;
}

double sqnr(const Floats& values, Range range) {
  const float scale = (range.high - range.low) / 255;
  Floats out(values.size());
  fake_quantize(values, out, scale, static_cast<int>(std::round(-range.low / scale)), 0, 255);
  const ErrorSums sums = compare_values(values, out);
  return 10 * std::log10(sums.signal / sums.noise);
}

/// An end near zero is judged by a twentieth of the range.
void expect_close(Range found, Range wanted) {
  const double floor = (wanted.high - wanted.low) / 20;
  EXPECT_NEAR(found.low, wanted.low, 0.005 * std::max<double>(-wanted.low, floor));
  EXPECT_NEAR(found.high, wanted.high, 0.005 * std::max<double>(wanted.high, floor));
}

class RangeOf : public testing::TestWithParam<const char*> {
 protected:
  const Floats& sorted = tensor_of(GetParam()).sorted;
  const Sketch& sketch = tensor_of(GetParam()).sketch;
};
INSTANTIATE_TEST_SUITE_P(Values, RangeOf,
                         testing::Values("normal", "heavy", "relu", "relu6", "padded_relu", "silu", "negative"),
                         [](const auto& info) { return info.param; });

TEST_P(RangeOf, PercentileAgreesWithRawValues) {
  for (const double percentile : {99.0, 99.99, 99.999, 100.0}) {
    for (const bool symmetric : {false, true}) {
      const RangeSettings settings{.symmetric = symmetric, .percentile = percentile};
      expect_close(choose_range(sketch, Method::percentile, settings), plain::percentile(sorted, settings));
    }
  }
}

TEST_P(RangeOf, MseAgreesWithRawValues) {
  for (const RangeSettings& settings : {RangeSettings{}, {.levels = 255, .symmetric = true}, {.levels = 64}}) {
    expect_close(choose_range(sketch, Method::mse, settings), plain::mse(sorted, settings));
  }
  EXPECT_GE(sqnr(sorted, choose_range(sketch, Method::mse)), sqnr(sorted, choose_range(sketch, Method::minmax)) - 1);
}

TEST_P(RangeOf, EntropyAgreesWithRawValuesAndDoesNoHarm) {
  for (const RangeSettings& settings : {RangeSettings{}, {.levels = 255, .symmetric = true}}) {
    expect_close(choose_range(sketch, Method::entropy, settings), plain::entropy(sorted, settings));
  }
  EXPECT_GT(sqnr(sorted, choose_range(sketch, Method::entropy)), 25);
}

TEST_P(RangeOf, NncaseMethodsAgreeWithRawValues) {
  const plain::Nncase raw(sorted);
  expect_close(choose_range(sketch, Method::cdf), raw.cdf());

  // Near ties abound among these windows, and sampling noise breaks them, so it is the losses that must agree.
  const auto check = [&](Method method, int stride, double slack, auto loss) {
    const Range range = choose_range(sketch, method);
    const auto end = [&](double value) { return (value - raw.whole.low) / raw.width(); };
    const auto from = static_cast<int>(range.low == raw.whole.low ? 0 : std::round(end(range.low) + 0.5));
    const auto to = static_cast<int>(range.high == raw.whole.high ? 1024 : std::round(end(range.high) - 0.5));
    EXPECT_LE(loss(from, to), (1 + slack) * raw.least(stride, loss)) << static_cast<int>(method);
  };
  const int stride = raw.bin_of(0) == 0 ? 4 : 40;
  check(Method::l2, stride, 0.01, [&](int from, int to) { return raw.l2(from, to); });
  check(Method::kld_m0, stride, 0.2, [&](int from, int to) { return raw.kld(from, to, false); });
  check(Method::kld_m1, stride, 0.05, [&](int from, int to) { return raw.kld(from, to, true); });
  check(Method::kld_m2, 256, 1e-4, [&](int from, int to) { return raw.kld_m2(from, to); });
}

TEST(Ranges, ExpectedErrorIsThatOfRealQuantizing) {
  for (const char* kind : {"heavy", "relu", "silu"}) {
    const auto& [sorted, sketch] = tensor_of(kind);
    const double power = compare_values(sorted, sorted).signal / static_cast<double>(sorted.size());
    for (const float share : {1.0F, 0.3F}) {
      const Range range{sorted.front(), share * sorted.back()};
      EXPECT_NEAR(10 * std::log10(power / expected_error(sketch, range)), sqnr(sorted, range), 0.5) << kind;
    }
  }
}

TEST(Ranges, MseSeesThroughAnEffect) {
  Floats values = tensor_of("heavy").sorted;
  for (float& value : values) value *= 5;
  const Sketch sketch = sketch_of(values);
  const RangeSettings sigmoid{.effect = [](float x) { return 1 / (1 + std::exp(-x)); }}, swish{.effect = silu};
  expect_close(choose_range(sketch, Method::mse, sigmoid), plain::mse(values, sigmoid));
  expect_close(choose_range(sketch, Method::mse, swish), plain::mse(values, swish));
  EXPECT_GT(choose_range(sketch, Method::mse, swish).low, -10);
  EXPECT_LT(choose_range(sketch, Method::mse).low, -30);
}

TEST(Ranges, EntropyAndPercentileClipRareOutliersOfAnySize) {
  for (const float outlier : {60.0F, -1e4F, Limits::lowest()}) {
    Floats values = tensor_of("normal").sorted;
    values.insert(values.end(), 3, outlier);
    std::ranges::sort(values);
    const Range range = choose_range(sketch_of(values), Method::entropy);
    EXPECT_THAT(range.high, testing::AllOf(testing::Gt(3), testing::Lt(6))) << outlier;
    EXPECT_THAT(range.low, testing::AllOf(testing::Lt(-3), testing::Gt(-6))) << outlier;
    const RangeSettings settings{.percentile = 99.9};
    expect_close(choose_range(sketch_of(values), Method::percentile, settings), plain::percentile(values, settings));
  }
}

TEST(Ranges, EveryMethodStaysWithinTheExtremes) {
  std::vector<Floats> cases{{},
                            {0, 0},
                            {Limits::quiet_NaN()},
                            {5},
                            {-1, -1},
                            {Limits::denorm_min()},
                            {-1e-40F, 1e-38F},
                            {Limits::lowest(), Limits::max()},
                            {Limits::lowest(), 0, 0, 1},
                            {-1e-30F, 1e20F}};
  cases.emplace_back(300'000, 0).back() = 2;
  std::mt19937 random(1);
  for (int i = 0; i < 4; ++i) {
    for (float& value : cases.emplace_back(1 + (random() % 40))) value = std::bit_cast<float>(std::uint32_t(random()));
  }
  for (const Floats& values : cases) {
    const Sketch sketch = sketch_of(values);
    const Range whole = choose_range(sketch, Method::minmax);
    for (const Method method : kMethods) {
      for (const RangeSettings& settings : {RangeSettings{}, {.levels = 65535, .symmetric = true, .effect = silu}}) {
        const auto [low, high] = choose_range(sketch, method, settings);
        ASSERT_TRUE(whole.low <= low && low <= 0 && 0 <= high && high <= whole.high) << static_cast<int>(method);
        ASSERT_EQ(low < high, whole.low < whole.high) << static_cast<int>(method);
        ASSERT_GE(expected_error(sketch, {low, high}, settings), 0);
      }
    }
  }
}

TEST(Ranges, AMethodThatNeedsAHistogramSaysSo) {
  Sketch sketch(false);
  sketch.add(Floats{1, 3});
  EXPECT_EQ(choose_range(sketch, Method::no_clip), (Range{0, 3}));
  EXPECT_THAT(error_of([&] { choose_range(sketch, Method::mse); }), testing::HasSubstr("minmax"));
}

}  // namespace
}  // namespace octile
