#include "plan/draft.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "plan/scales.h"
#include "plan/weight_formats.h"
#include "support/errors.h"
#include "support/models.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Graph typed(const std::string& text) {
  Graph graph = text_model(17, text);
  infer_shapes(graph);
  return graph;
}

Graph convolutions() {
  return typed(R"(g (float[1,16,8,8] x, float[16,16,1,1] w_a, float[16,16,1,1] w_b, float[16] w_bias) => (float y) {
    [first] a = Conv(x, w_a, w_bias)  [relu] r = Relu(a)  [pool] p = MaxPool<kernel_shape=[2,2]>(r)
    [second] b = Conv(p, w_b)  [tail] y = Sigmoid(b) })");
}

/// A table, two products, and a head that reads the table.
Graph decoder() {
  return typed(
      R"(g (int64[4] ids, float[1024,128] w_table, float[128,128] w_a, float[128,8] w_b, float[8,128] w_c) => (float y) {
    [embed] e = Gather(w_table, ids)  [wide] a = MatMul(e, w_a)  [down] b = MatMul(a, w_b)  [narrow] c = MatMul(b, w_c)
    [head] y = Gemm<transB=1>(c, w_table) })");
}

Draft first_draft(const Graph& graph, const Target& target, const Goal& goal = {}, const Options& rules = {}) {
  return choose(graph, target, goal, resolve_scopes(graph, rules));
}

/// With the range [-1, 1] for every value but the named one.
Plan plan_of(Draft draft, const Target& target, const std::string& unmeasured = "") {
  for (ValueId id = 0; id < static_cast<ValueId>(draft.graph.value_limit()); ++id)
    draft.ranges[draft.graph.value(id).name()] = {-1, 1};
  draft.ranges.erase(unmeasured);
  measure_weights(draft, 1, Monitor());
  return make_plan(std::move(draft), target).plan;
}

const Choice& choice_of(const Draft& draft, const std::string& node) {
  return *draft.choices[draft.graph.find_node(node)];
}

TEST(Placement, JoinsLayersThroughMovesAndLeavesTheTailFloat) {
  const Target target = load_target("onnxruntime");
  const Plan plan = plan_of(first_draft(convolutions(), target), target);
  for (const char* node : {"first", "relu", "pool", "second"})
    EXPECT_EQ(plan.decision_of(node)->precision, Precision::int8) << node;
  EXPECT_EQ(plan.decision_of("tail")->cause, Cause::isolated);
  EXPECT_EQ(plan.decision_of("first")->output, "r");
  EXPECT_EQ(plan.quantizer_at("r"), plan.quantizer_at("p"));
  EXPECT_THAT(plan.quantizer_at("p")->shared_by, ElementsAre("pool"));
}

TEST(Placement, TurnsToFloatOnlyWhatLacksARange) {
  const Target target = load_target("onnxruntime");
  const Plan plan = plan_of(first_draft(convolutions(), target), target, "x");
  EXPECT_EQ(plan.decision_of("first")->cause, Cause::unmeasured);
  EXPECT_EQ(plan.quantizer_at("w_a"), nullptr);
  EXPECT_EQ(plan.decision_of("second")->precision, Precision::int8);
}

TEST(Plan, GivesABiasTheProductOfItsLayersScales) {
  const Target target = load_target("onnxruntime");
  const Plan plan = plan_of(first_draft(convolutions(), target), target);
  const Quantizer &weights = *plan.quantizer_at("w_a"), &bias = *plan.quantizer_at("w_bias");
  EXPECT_EQ(weights.highest, 64);
  ASSERT_EQ(bias.scales.size(), 16);
  for (std::size_t i = 0; i < 16; ++i) EXPECT_FLOAT_EQ(bias.scales[i], weights.scales[i] * 2 / 255);
}

TEST(Plan, UsesCodesOnlyWithTheScalesThatTheyWereChosenFor) {
  const Target target = load_target("openvino");
  Draft draft = first_draft(convolutions(), target);
  const auto has_codes = [&] {
    const Plan plan = plan_of(draft, target);
    return plan.sites[plan.quantizer_at("w_b")->sites.front()].codes.defined();
  };
  std::optional<Rounded>& rounded = draft.weight_of(draft.graph.find_node("second"))->rounded;
  rounded = Rounded{*plan_of(draft, target).quantizer_at("w_b"), Tensor::of({256}, std::vector<std::int8_t>(256))};
  EXPECT_TRUE(has_codes());
  rounded->quantizer.scales[0] *= 2;
  EXPECT_FALSE(has_codes());
}

TEST(Scales, HoldZeroAndStayWithinAClip) {
  const Target target = load_target("onnxruntime");
  const struct {
    Range range;
    std::optional<Range> bounds;
    float scale;
    std::int32_t zero_point;
  } cases[] = {{{-1, 3}, {}, 4.0F / 255, 64},
               {{2, 5.1F}, {}, 0.02F, 0},
               {{0, 0}, {}, 1.0F / 255, 0},
               {{0, 6}, Range{0, 6}, 6.0F / 255, 0}};
  for (const auto& each : cases) {
    const Quantizer quantizer = activation_quantizer(target, Precision::int8, each.range, each.bounds);
    EXPECT_FLOAT_EQ(quantizer.scales[0], each.scale);
    EXPECT_EQ(quantizer.zero_points[0], each.zero_point);
    EXPECT_LE(span_of(quantizer).high, each.bounds.value_or(Range{0, 99}).high);
  }
}

TEST(WeightFormats, TieATableToItsHeadAndSpareNarrowLayers) {
  const Draft draft = first_draft(decoder(), load_target("onnxruntime"), {.usual = Precision::weights4});
  const Weight* table = draft.weight_of(draft.graph.find_node("embed"));
  EXPECT_EQ(table, draft.weight_of(draft.graph.find_node("head")));
  EXPECT_EQ(table->format, (WeightFormat{DataType::uint4, Granularity::block, 32, 0, true}));
  EXPECT_EQ(table->wider, (WeightFormat{DataType::uint8, Granularity::block, 64, 0, true}));
  EXPECT_EQ(choice_of(draft, "narrow").cause, Cause::structure);
  EXPECT_DOUBLE_EQ(average_bits(draft), 4 + (16.0 + 4) / 32);
}

TEST(WeightFormats, GrowTheBlocksToMeetTheBudget) {
  const auto block = [](double max_bits) {
    return first_draft(decoder(), load_target("openvino"), {.usual = Precision::weights4, .max_bits = max_bits})
        .weights[0]
        .format->block;
  };
  EXPECT_EQ(block(5.2), 32);
  EXPECT_EQ(block(5.1), 64);
  EXPECT_EQ(block(4.4), 128);
  EXPECT_THAT(error_of([&] { block(4.1); }, ErrorKind::limit), HasSubstr("take 4.32 bits"));
}

TEST(Choices, LetExclusionsWinOverOverrides) {
  const Options rules{.exclude = {"wide"}, .overrides = {{"type:MatMul", Precision::weights8}}};
  for (const Precision usual : {Precision::weights4, Precision::dynamic, Precision::int8}) {
    const Draft draft = first_draft(decoder(), load_target("onnxruntime"), {.usual = usual}, rules);
    EXPECT_EQ(choice_of(draft, "wide").cause, Cause::excluded);
    EXPECT_EQ(draft.weight_of(draft.graph.find_node("wide")), nullptr);
    EXPECT_EQ(choice_of(draft, "down").precision, Precision::weights8);
  }
}

TEST(Choices, GiveARecurrentCellBothItsWeights) {
  const Graph graph = typed(
      "g (float[4,1,8] x, float[1,32,8] w_x, float[1,32,8] w_h) => (float y) { [cell] y = LSTM<hidden_size=8>(x, w_x, "
      "w_h) }");
  const Draft draft = first_draft(graph, load_target("onnxruntime"), {.usual = Precision::dynamic});
  EXPECT_EQ(choice_of(draft, "cell").precision, Precision::dynamic);
  ASSERT_EQ(draft.weights.size(), 2);
  EXPECT_EQ(draft.weights[1].format->limit, 64);
}

}  // namespace
}  // namespace octile
