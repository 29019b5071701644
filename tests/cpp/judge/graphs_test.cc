// Real graphs on ONNX Runtime.

#include "judge/roles.h"
#include "judge/trials.h"
#include "runtime/session.h"
#include "support/models.h"

namespace octile {
namespace {

/// Compares a model's outputs with those for an input that has moved a little.
Tally after_a_nudge(const Graph& graph, float deviation) {
  const Session session(graph);
  const Sample sample = random_sample(graph);
  const Outputs reference = session.run(sample);
  Tally tally(Judge(graph, Task::automatic, {&sample, 1}, {&reference, 1}));
  tally.add(sample, reference, session.run({{"x", noisy(sample.at("x"), deviation)}}));
  return tally;
}

TEST(RealGraphs, SequencesAreCompared) {
  for (const std::string second : {"Neg(x)", "ReduceMax(x)"}) {
    const Tally tally = after_a_nudge(
        text_model(17, "g (float[4,50] x) => (seq(float[]) y) { b = " + second + "\n y = SequenceConstruct(x, b) }"),
        0.3F);
    EXPECT_TRUE(tally.outputs()[0].compared);
    EXPECT_NEAR(tally.sqnr_db(), 5.7, 1);
    EXPECT_TRUE(tally.figure().poor);
  }
}

TEST(RealGraphs, MapsAreCompared) {
  onnx::ModelProto model = parse_model(17, R"(g (float[40,3] x) => (seq(map(int64, float)) y) {
      p = Softmax(x)
      y = ai.onnx.ml.ZipMap<classlabels_int64s=[1,2,3]>(p) })");
  model.add_opset_import()->set_domain("ai.onnx.ml");
  model.mutable_opset_import()->rbegin()->set_version(1);
  const Tally tally = after_a_nudge(read_proto(model), 0.5F);
  EXPECT_EQ(tally.figure().name, "classify");
  EXPECT_LT(tally.figure().value, 90);
  EXPECT_LT(tally.sqnr_db(), 15);
}

TEST(RealGraphs, BoxesOfNearlyEqualScoreMayChangePlaces) {
  const Graph graph = text_model(17, R"(g (float[1,1,200] x) => (float[1,n,4] kept, float[1,1,n] sure)
      <int64[1] most = {20}, int64 two = {2}, int64[3] shape = {1,200,1}, float a = {0}, float b = {4000}, float c = {20},
       float[4] box = {0,0,15,15}> {
      scores = Sigmoid(x)
      places = Range(a, b, c)
      column = Reshape(places, shape)
      boxes = Add(column, box)
      chosen = NonMaxSuppression(boxes, scores, most)
      index = Gather<axis=1>(chosen, two)
      kept = Gather<axis=1>(boxes, index)
      sure = Gather<axis=2>(scores, index) })");
  const Tally tally = after_a_nudge(graph, 0.01F);
  EXPECT_LT(tally.sqnr_db(), kPoorDb);
  EXPECT_EQ(tally.figure().name, "detect");
  EXPECT_GT(tally.figure().value, 90);
  EXPECT_FALSE(tally.figure().poor);
  EXPECT_TRUE(after_a_nudge(graph, 2).figure().poor);
  EXPECT_EQ(outputs_before_choices(graph), (std::vector<std::string>{"boxes", "scores"}));
}

TEST(RealGraphs, TopIndicesAreASet) {
  const Graph graph =
      text_model(17, R"(g (float[2,400] x) => (int64[2,100] y) <int64[1] k = {100}> { v, y = TopK(x, k) })");
  const Tally tally = after_a_nudge(graph, 0.01F);
  EXPECT_EQ(tally.figure().metric, "label agreement");
  EXPECT_GT(tally.figure().value, 95);
  EXPECT_EQ(outputs_before_choices(graph), std::vector<std::string>{"x"});
}

TEST(RealGraphs, ASmallVocabularyShowsInTheEmbeddingTable) {
  const Graph graph =
      text_model(17, R"(g (int64[1,6] ids, float[128,16] w_table, float[16,128] w_head) => (float[1,6,128] y) {
      hidden = Gather(w_table, ids)
      y = MatMul(hidden, w_head) })");
  const Sample sample = random_sample(graph);
  const Outputs reference = Session(graph).run(sample);
  EXPECT_EQ(Judge(graph, Task::automatic, {&sample, 1}, {&reference, 1}).task(), Task::language);
}

}  // namespace
}  // namespace octile
