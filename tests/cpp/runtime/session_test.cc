#include "runtime/session.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/models.h"

namespace octile {
namespace {

using testing::ElementsAre;

Tap doubling(const Graph& graph, const std::string& name) {
  return {.value = graph.find_value(name), .rewrite = [](const Activation& in, std::span<float> out, void*) {
            for (std::size_t i = 0; i < out.size(); ++i) out[i] = 2 * in.values[i];
          }};
}

Sample one_and_two() { return {{"x", Tensor::of<float>({2}, {1, 2})}}; }

TEST(RewritingTap, TakesTheBufferOfAValueThatNothingElseReads) {
  const Graph graph = text_model(17, "g (float[2] x) => (float[2] y) { a = Neg(x)  y = Abs(a) }");
  const float *made = nullptr, *rewritten = nullptr;
  const Tap before{graph.find_value("a"), [&](const Activation& in, void*) { made = in.values.data(); }};
  const Tap after{.value = before.value,
                  .rewrite = [&](const Activation&, std::span<float> out, void*) { rewritten = out.data(); }};
  // A later tap stands nearer to the value's producer.
  EXPECT_THAT(to_floats(Session(graph, {}, {after, before}).run(one_and_two())[0]), ElementsAre(1, 2));
  ASSERT_NE(made, nullptr);
  EXPECT_EQ(rewritten, made);
}

TEST(RewritingTap, LeavesTheValueAsItWasForOtherReaders) {
  const Graph graph = text_model(
      17, "g (float[2] x) => (float[2] y) <float[2] a> { a = Neg(x)  b = Abs(a)  c = Add(b, a)  y = Add(c, a) }");
  Tap tap = doubling(graph, "a");
  tap.readers = {{graph.value(graph.find_value("b")).producer(), 0}};
  EXPECT_THAT(to_floats(Session(graph, {}, {tap}).run(one_and_two())[0]), ElementsAre(0, 0));
}

TEST(RewritingTap, LeavesTheCallersSampleAsItWas) {
  const Graph graph =
      text_model(17, "g (float[2] x) => (float[2, 1] y) <float[2, 1] a> { a = Flatten(x)  y = Neg(a) }");
  for (const char* name : {"x", "a"}) {
    const Sample sample = one_and_two();
    EXPECT_THAT(to_floats(Session(graph, {}, {doubling(graph, name)}).run(sample)[0]), ElementsAre(-2, -4));
    EXPECT_THAT(to_floats(sample.at("x")), ElementsAre(1, 2));
  }
}

TEST(BorrowedOutputs, SurviveLaterRunsAndTheSession) {
  const Graph graph = text_model(
      17, "g (float[2] x) => (float[2] y, seq(float[2]) both) { y = Neg(x)  both = SequenceConstruct(x, y) }");
  std::vector<Tensor> outputs;
  {
    const Session session(graph);
    outputs = session.run_borrowed(one_and_two());
    session.feed({{"x", Tensor::of<float>({2}, {7, 8})}});
  }
  EXPECT_THAT(to_floats(outputs[0]), ElementsAre(-1, -2));
  EXPECT_THAT(to_floats(outputs[1]), ElementsAre(1, 2, -1, -2));
}

}  // namespace
}  // namespace octile
