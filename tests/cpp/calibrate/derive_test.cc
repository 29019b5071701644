#include "calibrate/derive.h"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "calibrate/ranges.h"

namespace octile {
namespace {

struct Silu {
  Silu() {
    input = graph.add_op(kMainBlock, "conv", "Conv", {graph.add_value("x")}, DataType::float32);
    gate = graph.add_op(kMainBlock, "gate", "Sigmoid", {input}, DataType::float32);
    output = graph.add_op(kMainBlock, "silu", "Mul", {input, gate}, DataType::float32);
    graph.set_outputs(kMainBlock, {output});
  }

  Graph graph;
  ValueId input, gate, output;
};

TEST(Derive, OnlyTheSourceKeepsItsHistogram) {
  const Silu silu;
  std::vector<TapRequest> requests = {{silu.input}, {silu.gate}, {silu.output, true, 1}};
  EXPECT_EQ(thin_out(silu.graph, requests).size(), 2U);
  ASSERT_EQ(requests.size(), 2U);
  EXPECT_TRUE(requests[0].histogram);
  EXPECT_EQ(requests[1].value, silu.output);
  EXPECT_FALSE(requests[1].histogram);
}

TEST(Derive, RangesAgreeWithMeasuredOnes) {
  const Silu silu;
  std::mt19937 random(1);
  std::normal_distribution<float> normal(-1, 3);
  std::vector<float> inputs(1'000'000), outputs;
  for (float& x : inputs) {
    x = normal(random);
    outputs.push_back(x / (1 + std::exp(-x)));
  }
  Sketch measured;
  measured.add(outputs);

  std::vector<TapRequest> requests = {{silu.input}, {silu.output}};
  StatisticsData statistics;
  statistics.values["conv_output"].sketch.add(inputs);
  derive(silu.graph, thin_out(silu.graph, requests), statistics, 1);
  const Sketch& derived = statistics.values.at("silu_output").sketch;
  ASSERT_TRUE(derived.has_histogram());
  for (const Method method : {Method::minmax, Method::percentile, Method::mse, Method::entropy}) {
    const Range expected = choose_range(measured, method);
    const Range got = choose_range(derived, method);
    const float tolerance = 0.005F * (expected.high - expected.low);
    EXPECT_NEAR(got.low, expected.low, tolerance) << name_of(method);
    EXPECT_NEAR(got.high, expected.high, tolerance) << name_of(method);
  }
}

}  // namespace
}  // namespace octile
