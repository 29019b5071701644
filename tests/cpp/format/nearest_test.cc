#include "format/nearest.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "format/element.h"
#include "format/format.h"
#include "graph/convert.h"

namespace octile {
namespace {

std::vector<float> normal_weights(std::size_t count) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

TEST(Nearest, AgreesWithTheRoundTripForEveryTypeAndAxis) {
  // More than one slab.
  const Shape shape = {70, 61, 67};
  const std::vector<float> values = normal_weights(element_count(shape));
  for (const DataType type : {DataType::int8, DataType::uint8, DataType::float8e4m3fn}) {
    for (const int axis : {0, 1, 2}) {
      Quantizer quantizer = WeightFormat{type}.quantizer(axis);
      for (int i = 0; i < shape[axis]; ++i) {
        quantizer.scales.push_back(0.01F + 0.001F * static_cast<float>(i));
        quantizer.zero_points.push_back(quantizer.symmetric ? 0 : 100 + i);
      }
      const std::vector<float> restored = dequantized(nearest_codes(Tensor::of(shape, values), quantizer), quantizer);
      for (std::size_t i = 0; i < values.size(); i += 97) {
        const std::size_t channel = i / element_count(std::span(shape).subspan(axis + 1)) % shape[axis];
        float expected = 0;
        element_of(type).round_trip(
            {&values[i], 1},
            {quantizer.scales[channel], quantizer.zero_points[channel], quantizer.lowest, quantizer.highest},
            {&expected, 1});
        ASSERT_EQ(restored[i], expected) << name_of(type) << " axis " << axis << " at " << i;
      }
    }
  }
}

TEST(Nearest, RoundsTiesToEvenAndSaturatesWideCodes) {
  const Quantizer quantizer{
      .type = DataType::int16, .lowest = -32768, .highest = 32767, .scales = {2}, .zero_points = {10}};
  EXPECT_THAT(to_integers(nearest_codes(Tensor::of<float>({4}, {1, 3, -1e9F, 1e9F}), quantizer)),
              testing::ElementsAre(10, 12, -32768, 32767));
}

TEST(Nearest, GivesARowsLastShortBlockItsOwnScale) {
  const std::vector<float> rows = {2, 4, 30, 8, 12, 500}, scales = {2, 10, 4, 100};
  std::vector<std::int8_t> codes(6);
  round_to_nearest(rows, 3, {.scales = scales, .block = 2}, std::as_writable_bytes(std::span(codes)));
  EXPECT_THAT(codes, testing::ElementsAre(1, 2, 3, 2, 3, 5));
}

TEST(WeightFormat, CountsScalesZeroPointsAndPadding) {
  EXPECT_EQ((WeightFormat{DataType::uint4, Granularity::block, 32}.stored_bits(1, 70)), 96 * 4 + 3 * 32 + 16);
  EXPECT_EQ((WeightFormat{DataType::int4, Granularity::block, 32}.stored_bits(2, 64)), 2 * (64 * 4 + 2 * 32));
  EXPECT_EQ(WeightFormat{}.stored_bits(1, 70), 70 * 8 + 32);
}

TEST(WeightFormat, SearchingNeverFitsWorseThanCovering) {
  const WeightFormat format{DataType::uint4, Granularity::block, 32};
  const std::vector<float> rows = normal_weights(std::size_t{100} * 64), importance(64, 1);
  const Scales covering = format.fit(rows, importance, {}), searched = format.fit(rows, importance, {.search = true});
  EXPECT_THAT(searched.errors, testing::Pointwise(testing::Le(), covering.errors));
  EXPECT_NE(searched.scales, covering.scales);
}

}  // namespace
}  // namespace octile
