#include "runtime/own_dequantizers.h"

#include <gtest/gtest.h>

#include "runtime/session.h"
#include "support/models.h"

namespace octile {
namespace {

/// Each block's DequantizeLinear has two readers. After a few blocks, the values no longer change.
Graph chain_of(int blocks) {
  std::string text = "chain (float[4] x0) => (float[4] y) <float step = {0.01}> {";
  for (int i = 0; i < blocks; ++i) {
    const std::string at = std::to_string(i);
    text += "q" + at + " = QuantizeLinear(x" + at + ", step)\nd" + at + " = DequantizeLinear(q" + at + ", step)\nc" +
            at + " = Cos(d" + at + ")\nx" + std::to_string(i + 1) + " = Max(c" + at + ", d" + at + ")\n";
  }
  return text_model(17, text + "y = Identity(x" + std::to_string(blocks) + ")}");
}

TEST(OwnDequantizers, AreGivenWhereManyAreSharedAndChangeNoResult) {
  const Graph few = chain_of(199), many = chain_of(200);
  EXPECT_FALSE(with_own_dequantizers(few));
  EXPECT_EQ(operator_counts(with_own_dequantizers(many).value())["DequantizeLinear"], 400);
  const Sample sample = random_sample(few);
  EXPECT_EQ(to_floats(Session(many).run(sample)[0]), to_floats(Session(few).run(sample)[0]));
}

}  // namespace
}  // namespace octile
