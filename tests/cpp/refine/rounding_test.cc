#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "graph/convert.h"
#include "refine/round/gptq.h"
#include "support/errors.h"

namespace octile {
namespace {

using Floats = std::vector<float>;
constexpr std::size_t kAll = std::numeric_limits<std::size_t>::max();

Layer matmul(std::size_t inputs, std::size_t outputs) {
  return {.kind = Layer::Kind::matmul, .input_axis = -1, .output_axis = -1, .outputs = outputs, .inputs = inputs};
}

Floats normal_values(std::size_t count, unsigned seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  Floats values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// Rows in which each column follows the one before it.
Floats correlated(std::size_t rows, std::size_t width, unsigned seed, float mean = 0) {
  Floats values = normal_values(rows * width, seed);
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (i % width > 0) values[i] = (0.95F * values[i - 1]) + (0.31F * values[i]);
  }
  for (float& value : values) value += mean;
  return values;
}

Hessian hessian_of(const Layer& layer, const Floats& inputs, std::size_t block, std::size_t rows_in_call = 50) {
  Hessian hessian(layer, block);
  for (std::size_t done = 0; done < inputs.size(); done += rows_in_call * layer.inputs) {
    const auto part = std::span(inputs).subspan(done, std::min(rows_in_call * layer.inputs, inputs.size() - done));
    const Shape shape{static_cast<std::int64_t>(part.size() / layer.inputs), static_cast<std::int64_t>(layer.inputs)};
    hessian.add(Node(), part, shape, kAll, done);
  }
  return hessian;
}

struct Problem {
  Problem(std::size_t inputs, std::size_t outputs, std::size_t block = 0, int lowest = -7, int highest = 7)
      : layer(matmul(inputs, outputs)), weights(normal_values(inputs * outputs, 1)), span(block > 0 ? block : inputs) {
    for (std::size_t row = 0; row < outputs; ++row) {
      for (std::size_t first = 0; first < inputs; first += span) {
        const auto [low, high] =
            std::ranges::minmax(std::span(weights).subspan((row * inputs) + first, std::min(span, inputs - first)));
        scales.push_back(2 * std::max(-low, high) / static_cast<float>(highest - lowest - 1));
        zero_points.push_back(((lowest + highest) / 2) + static_cast<int>(scales.size() % 2));
      }
    }
    grid = {scales, zero_points, block, lowest, highest};
  }

  std::size_t cell(std::size_t i) const {
    return (i / layer.inputs * (scales.size() / layer.outputs)) + (i % layer.inputs / span);
  }

  std::vector<std::int8_t> nearest() const {
    std::vector<std::int8_t> codes(weights.size());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const int code = static_cast<int>(std::nearbyint(weights[i] / scales[cell(i)])) + zero_points[cell(i)];
      codes[i] = static_cast<std::int8_t>(std::clamp(code, grid.lowest, grid.highest));
    }
    return codes;
  }

  Floats errors(const std::vector<std::int8_t>& codes) const {
    Floats errors(weights.size());
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const int code = grid.lowest < 0 ? codes[i] : static_cast<std::uint8_t>(codes[i]);
      EXPECT_TRUE(code >= grid.lowest && code <= grid.highest);
      errors[i] = weights[i] - (scales[cell(i)] * static_cast<float>(code - zero_points[cell(i)]));
    }
    return errors;
  }

  /// The mean squared error of the outputs.
  double error(const std::vector<std::int8_t>& codes, const Floats& inputs, const Floats& shifts = {}) const {
    const Floats wrong = errors(codes);
    const std::size_t width = layer.inputs;
    double total = 0;
    for (std::size_t first = 0; first < inputs.size(); first += width) {
      for (std::size_t row = 0; row < layer.outputs; ++row) {
        const double shift = shifts.empty() ? 0 : shifts[row];
        total += std::pow(std::inner_product(&inputs[first], &inputs[first] + width, &wrong[row * width], -shift), 2);
      }
    }
    return total * static_cast<double>(width) / static_cast<double>(inputs.size() * layer.outputs);
  }

  GptqResult round(const Hessian& hessian, MeanError mean = MeanError::to_bias) const {
    return round_by_gptq(layer, weights, grid, hessian, 0, {}, mean);
  }

  Layer layer;
  Floats weights, scales;
  std::size_t span;
  std::vector<std::int32_t> zero_points;
  Grid grid;
};

double mean_of(const Floats& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

TEST(Gptq, ScalesChosenOnTheWayBeatThoseChosenBefore) {
  // The width leaves a short last block, and the Hessian has two blocks of its own.
  constexpr std::size_t kWidth = 500, kBlock = 32;
  const Floats inputs = correlated(3000, kWidth, 2), unseen = correlated(100, kWidth, 3);
  Problem problem(kWidth, 70, kBlock, 0, 15);
  Hessian hessian(problem.layer, 300, 256);
  hessian.add(Node(), inputs, Shape{3000, kWidth}, kAll, 0);
  const WeightFormat format{DataType::uint4, Granularity::block, kBlock, 0, true};
  const auto take = [&](const Scales& fitted) {
    std::ranges::copy(fitted.scales, problem.scales.begin());
    std::ranges::copy(fitted.zero_points, problem.zero_points.begin());
  };
  take(format.fit(problem.weights, Floats(kWidth, 1), {.search = true}));
  const double before = problem.error(problem.round(hessian, MeanError::rounded_off).codes, unseen);

  const GptqResult result = fit_by_gptq(problem.layer, problem.weights, format.grid({.search = true}), kBlock, hessian);
  take(result.fitted);
  EXPECT_LT(problem.error(result.codes, unseen), 0.9 * before);
  const Tensor scales = Tensor::of({std::ssize(result.fitted.scales)}, result.fitted.scales);
  EXPECT_EQ(to_floats(converted(scales, DataType::float16)), result.fitted.scales);
}

TEST(Hessian, MatchesPlainCovariancesDespiteALargeMean) {
  constexpr std::size_t kWidth = 150, kRows = 300;
  const Floats inputs = correlated(kRows, kWidth, 2, 1000);
  std::vector<double> means(kWidth);
  for (std::size_t i = 0; i < inputs.size(); ++i) means[i % kWidth] += inputs[i] / double{kRows};
  std::vector<std::size_t> order(kWidth);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::shuffle(order, std::mt19937(1));

  for (const std::size_t rows_in_call : {std::size_t{1}, kRows}) {
    const Hessian hessian = hessian_of(matmul(kWidth, 1), inputs, kWidth, rows_in_call);
    EXPECT_EQ(hessian.rows(), kRows);
    AlignedFloats storage(Triangle::floats(kWidth));
    const Triangle matrix{storage.data(), kWidth};
    hessian.covariance(0, 0, order, matrix);
    for (std::size_t i = 0; i < kWidth; ++i) {
      EXPECT_NEAR(hessian.means()[i], means[i], 1e-4);
      EXPECT_NEAR(hessian.variances()[order[i]], matrix.at(i, i), 1e-5);
      for (std::size_t j = i; j < kWidth; j += 3) {
        double sum = 0;
        for (std::size_t first = 0; first < inputs.size(); first += kWidth) {
          sum += (inputs[first + order[i]] - means[order[i]]) * (inputs[first + order[j]] - means[order[j]]);
        }
        ASSERT_NEAR(matrix.at(i, j), sum / kRows, 1e-4) << i << " " << j;
      }
    }
  }
}

TEST(Hessian, KeepsWholeChannelsInBoundedBlocks) {
  const Layer layer{.outputs = 1, .inputs = 300, .kernel = 9};
  const Hessian hessian(layer, 1000);
  EXPECT_THAT(hessian.blocks(), testing::ElementsAre(testing::FieldsAre(0, 900), testing::FieldsAre(900, 900),
                                                     testing::FieldsAre(1800, 900)));
  EXPECT_LT(Hessian::bytes(layer, 1000), 0.56 * 3 * 900 * 900 * sizeof(float));
  EXPECT_EQ(Hessian({.outputs = 1, .inputs = 1, .kernel = 4000}, 1000).blocks().size(), 4);
}

TEST(Hessian, RefusesAnInputOfAnotherWidth) {
  Hessian hessian(matmul(4, 2), 4);
  EXPECT_THAT(error_of([&] { hessian.add(Node(), Floats(6), Shape{2, 3}, kAll, 0); }), testing::HasSubstr("[2, 3]"));
}

TEST(Cholesky, FactorsAtEverySizeAndRefusesWhatIsNotPositive) {
  for (const std::size_t size : {1, 9, 16, 64, 65, 110, 150}) {
    const Hessian hessian = hessian_of(matmul(size, 1), correlated(400, size, 3), size);
    std::vector<std::size_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    AlignedFloats original(Triangle::floats(size));
    const Triangle matrix{original.data(), size};
    hessian.covariance(0, 0, order, matrix);
    AlignedFloats storage = original;
    const Triangle factor{storage.data(), size};
    ASSERT_TRUE(factor_cholesky(factor));
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = i; j < size; ++j) {
        double sum = 0;
        for (std::size_t k = 0; k <= i; ++k) sum += static_cast<double>(factor.at(k, i)) * factor.at(k, j);
        ASSERT_NEAR(sum, matrix.at(i, j), 1e-5);
      }
    }
    matrix.at(size - 1, size - 1) = -1e-3F;
    EXPECT_FALSE(factor_cholesky(matrix));
  }
}

TEST(Rounding, BeatsNearestOnHeldOutInputsAndPredictsItsError) {
  struct Case {
    std::size_t inputs, outputs, hessian_block, grid_block;
    int lowest, highest;
    float mean;
  };
  for (const Case& one : {Case{150, 70, 150, 0, -64, 64, 0}, Case{150, 5, 60, 32, 0, 15, 2},
                          Case{9, 100, 9, 0, 0, 255, 0}, Case{100, 40, 100, 16, -8, 7, 3000}}) {
    const Problem problem(one.inputs, one.outputs, one.grid_block, one.lowest, one.highest);
    const Hessian hessian = hessian_of(problem.layer, correlated(1500, one.inputs, 2, one.mean), one.hessian_block);
    const GptqResult result = problem.round(hessian);
    const double error = problem.error(result.codes, correlated(300, one.inputs, 3, one.mean), result.bias_shifts);
    EXPECT_LT(error, 0.4 * problem.error(problem.nearest(), correlated(300, one.inputs, 3))) << one.inputs;
    EXPECT_NEAR(mean_of(result.noise) / error, 1, 0.3) << one.inputs;
    EXPECT_EQ(problem.round(hessian).codes, result.codes);
  }
}

TEST(Rounding, DoesNotOverfitAFewPatches) {
  const Problem problem(200, 20);
  const Floats unrelated = normal_values(200 * 200, 3), related = correlated(200, 200, 3);
  const GptqResult blind = problem.round(hessian_of(problem.layer, normal_values(20 * 200, 2), 200));
  EXPECT_LT(problem.error(blind.codes, unrelated), 1.3 * problem.error(problem.nearest(), unrelated));
  const GptqResult informed = problem.round(hessian_of(problem.layer, correlated(40, 200, 2), 200));
  EXPECT_LT(problem.error(informed.codes, related), 0.6 * problem.error(problem.nearest(), related));
}

TEST(Rounding, KeepsTheMeanErrorSmallWhereThereIsNoBias) {
  const Problem problem(100, 30, 32);
  const auto inputs = [](unsigned seed) {
    Floats values = correlated(500, 100, seed);
    for (std::size_t i = 0; i < values.size(); i += 2) values[i] += 3;
    return values;
  };
  const Hessian hessian = hessian_of(problem.layer, inputs(2), 100);
  EXPECT_LT(problem.error(problem.round(hessian, MeanError::rounded_off).codes, inputs(3)),
            0.2 * problem.error(problem.round(hessian).codes, inputs(3)));
}

TEST(Rounding, TakesTheNearestCodeWhereInputsSayNothing) {
  const Problem problem(70, 3);
  Floats broken = correlated(100, 70, 2), dead = broken;
  broken[75] = std::numeric_limits<float>::quiet_NaN();
  for (const Floats& inputs : {Floats(), Floats(700, 0), Floats(700, 0.3F), broken, Floats(700, 3e38F)}) {
    EXPECT_EQ(problem.round(hessian_of(problem.layer, inputs, 70)).codes, problem.nearest());
  }
  const GptqResult result = problem.round(hessian_of(problem.layer, broken, 70));
  EXPECT_TRUE(std::isfinite(mean_of(result.bias_shifts) + mean_of(result.noise)));

  for (std::size_t i = 0; i < dead.size(); i += 7) dead[i] = 0;
  const auto codes = problem.round(hessian_of(problem.layer, dead, 70)).codes, nearest = problem.nearest();
  EXPECT_NE(codes, nearest);
  for (std::size_t i = 0; i < codes.size(); i += 7) EXPECT_EQ(codes[i], nearest[i]);
}

TEST(Rounding, TreatsGroupsAsSeparateLayers) {
  const Problem problem(12, 6);
  const Layer grouped{.weight_shape = {6, 12, 1}, .groups = 2, .outputs = 6, .inputs = 24};
  const Floats inputs = correlated(100, 24, 2);
  Hessian hessian(grouped, 64);
  hessian.add(Node(), inputs, Shape{100, 24, 1}, kAll, 0);
  const auto codes = round_by_gptq(grouped, problem.weights, problem.grid, hessian, 0).codes;
  for (std::size_t group = 0; group < 2; ++group) {
    Floats own;
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (i / 12 % 2 == group) own.push_back(inputs[i]);
    }
    const auto alone = problem.round(hessian_of(problem.layer, own, 64, 100)).codes;
    EXPECT_TRUE(std::equal(&codes[group * 36], &codes[group * 36] + 36, &alone[group * 36]));
  }
}

TEST(Rounding, TrustsNoisyInputsLessAndStopsWhenAsked) {
  const Problem problem(40, 4);
  const Hessian hessian = hessian_of(problem.layer, correlated(200, 40, 2), 40);
  EXPECT_EQ(round_by_gptq(problem.layer, problem.weights, problem.grid, hessian, 1e9F).codes, problem.nearest());
  std::stop_source stop;
  stop.request_stop();
  error_of([&] { round_by_gptq(problem.layer, problem.weights, problem.grid, hessian, 0, stop.get_token()); },
           ErrorKind::interrupted);
}

}  // namespace
}  // namespace octile
