#include "verify/compare/layer_error.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/fail.h"
#include "support/models.h"

namespace octile {
namespace {

constexpr int kLayers = 90;

/// A chain of products with the identity. Unless `coarse` is negative each has a quantizer, and that one a coarse one.
Graph chain(int coarse) {
  std::string nodes = "t0 = Identity(x)\n";
  for (int i = 0; i < kLayers; ++i) {
    if (coarse < 0) {
      nodes += text("t{} = MatMul(t{}, unit)\n", i + 1, i);
      continue;
    }
    nodes += text("q{0} = QuantizeLinear(t{0}, {1}, zero)\nd{0} = DequantizeLinear(q{0}, {1}, zero)\n", i,
                  i == coarse ? "coarse" : "fine");
    nodes += text("t{} = MatMul(d{}, unit)\n", i + 1, i);
  }
  Graph graph = text_model(17, text("g (float[64,2] x) => (float[64,2] t{}) <float[2,2] unit = {{1, 0, 0, 1}}, "
                                    "float fine = {{0.01}}, float coarse = {{0.5}}, int8 zero = {{0}}> {{ {} }}",
                                    kLayers, nodes));
  infer_shapes(graph);
  return graph;
}

TEST(LayerError, FindsTheCauseWithFewerRunsThanLayers) {
  const Graph floats = chain(-1);
  const std::vector<Sample> samples = {random_sample(floats)};
  for (const int coarse : {2, 45, 88}) {
    Monitor monitor;
    Comparison comparison;
    measure_layers(floats, chain(coarse), samples, {.runs = 12}, monitor, comparison);
    ASSERT_EQ(comparison.worst_layers.size(), 8);
    const auto worst = std::ranges::find(comparison.layers, comparison.worst_layers[0].node, &LayerError::node);
    // The layers on both sides answer for a quantizer.
    EXPECT_TRUE(worst->tensor == text("t{}", coarse) || worst->tensor == text("t{}", coarse + 1)) << worst->tensor;
    EXPECT_LT(comparison.worst_layers[1].sqnr_db, 15);
    EXPECT_GT(comparison.worst_layers[2].sqnr_db, 40);
    EXPECT_EQ(monitor.notes().size(), 1);
  }
}

}  // namespace
}  // namespace octile
