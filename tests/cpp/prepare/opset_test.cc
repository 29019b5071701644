#include "prepare/prepared.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct OldModel {
  std::string name;
  int opset;
  std::string nodes;  // from x to y
  std::string inputs;
  std::string constants;
};

const OldModel kOldModels[] = {
    {"UpsampleByAttribute", 7, R"(y = Upsample <mode = "linear", scales = [1.0, 1.0, 2.0, 1.5]> (x))"},
    {"UpsampleLinear", 9, R"(y = Upsample <mode = "linear"> (x, s))", "", "float[4] s = {1, 1, 2, 3}"},
    {"UpsampleNearest", 9, "y = Upsample(x, s)", "", "float[4] s = {1, 1, 1.5, 2.5}"},
    {"ResizeLinear", 10, R"(y = Resize <mode = "linear"> (x, s))", "", "float[4] s = {1, 1, 0.6, 2}"},
    {"ResizeNearestDown", 10, "y = Resize(x, s)", "", "float[4] s = {1, 1, 0.6, 0.7}"},
    {"ResizeNearestBothWays", 10, "y = Resize(x, s)", "", "float[4] s = {1, 1, 0.6, 1.5}"},
    {"ResizeNearestComputed", 10, "f = Cast <to = 1> (n)  t = Mul(s, f)  y = Resize(x, t)", ", int64 n",
     "float[4] s = {1, 1, 1.5, 0.6}"},
    {"Hardmax", 11, "y = Hardmax(x)"},
    {"Softmax", 11, "y = Softmax <axis = 2> (x)"},
    {"LogSoftmax", 7, "y = LogSoftmax <axis = 0> (x)"},
    {"BatchNormByPosition", 7, "y = BatchNormalization <spatial = 0> (x, w_g, w_b, w_m, p_v)",
     ", float[4, 5, 6] w_g, float[4, 5, 6] w_b, float[4, 5, 6] w_m, float[4, 5, 6] p_v"},
    {"BatchNorm", 7, "y = BatchNormalization <spatial = 1> (x, w_g, w_g, w_g, p_v)", ", float[4] w_g, float[4] p_v"},
    {"ImageScaler", 8, "y = ImageScaler <scale = 0.5, bias = [1.0, 2.0, 3.0, 4.0]> (x)"},
    {"Affine", 8, "y = Affine <alpha = 0.5, beta = 2.0> (x)"},
    {"Scale", 8, "y = Scale <scale = 0.5> (x)"},
    {"ScaledTanh", 8, "y = ScaledTanh <alpha = 0.5, beta = 2.0> (x)"},
    {"ParametricSoftplus", 8, "y = ParametricSoftplus <alpha = 0.5, beta = 2.0> (x)"},
    {"Crop", 8, "a = Crop <border = [1, 0, 0, 1]> (x)  y = Crop <border = [1, 2, 0, 0], scale = [2, 3]> (a)"},
    {"DynamicSlice", 9, "y = DynamicSlice(x, a, b, a)", "", "int64[1] a = {1}, int64[1] b = {3}"},
    {"MeanVariance", 8, "y = MeanVarianceNormalization <across_channels = 1> (x)"},
    {"ConvAndSlice", 9, "c = Conv(x, w_k)  y = Slice <starts = [1, 0], ends = [3, -1], axes = [1, 3]> (c)",
     ", float[4, 4, 1, 1] w_k"},
    {"TopK", 9, "y, i = TopK <k = 2, axis = 1> (x)"},
    {"Clip", 7, "a = Clip <max = 0.5> (x)  y = Clip <min = -0.25> (a)"},
    {"Pad", 7,
     R"(a = Pad <pads = [0, 0, 1, 0, 0, 0, 0, 2], value = 3.0> (x)  y = Pad <pads = [0, 0, 1, 1, 0, 0, 1, 1], mode = "reflect"> (a))"},
    {"Dropout", 7, "y, mask = Dropout <ratio = 0.3> (x)"},
    {"Scatter", 9, "y = Scatter <axis = 1> (x, i, u)", "", "int64[1, 1, 1, 1] i = {2}, float[1, 1, 1, 1] u = {9}"},
    {"Axes", 11,
     "a = Unsqueeze <axes = [0]> (x)  b = ReduceSum <axes = [2]> (a)  c = Squeeze <axes = [2]> (b)  y = ReduceMean "
     "<axes = [-1]> (c)"},
    {"Reductions", 13,
     "a = ReduceMax <axes = [0]> (x)  b = ReduceL2 <axes = [1]> (a)  c = ReduceLogSumExp <axes = [2]> (b)  y = "
     "ReduceProd(c)"},
    {"Split", 11, "a, b = Split <axis = 1, split = [1, 3]> (x)  c, y = Split <axis = 3> (b)"},
    {"AveragePool", 11,
     "y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)"},
    {"RoiAlign", 10, "y = RoiAlign <output_height = 2, output_width = 2> (x, r, i)", "",
     "float[1, 4] r = {0, 1, 3, 4}, int64[1] i = {1}"},
    {"GridSample", 16, R"(a = GridSample(x, grid)  y = GridSample <mode = "bicubic"> (a, grid))",
     ", float[2, 3, 3, 2] grid"},
    {"Dft", 17, "y = DFT(signal)", ", float[2, 4, 3, 1] signal"},
    {"GroupNorm", 18, "y = GroupNormalization <num_groups = 2> (x, w_g, w_b)", ", float[2] w_g, float[2] w_b"},
    {"Scan", 8,
     R"(last, y = Scan <num_scan_inputs = 1, directions = [1], body = b (float[5, 6] s, float[5, 6] v) => (float[5, 6] t, float[5, 6] o) {
       t = Add(s, v)  o = Clip <max = 0.5> (t) }> ("", start, x))",
     ", float[2, 5, 6] start"},
    {"InsideBodies", 9, R"(y = If(c) <then_branch = t () => (float[?, ?, ?, ?] r) { r = Softmax(x) },
       else_branch = e () => (float[?, ?, ?, ?] s) { s = Clip <min = 0.0> (x) }>)",
     ", bool c"},
};

class OldOpset : public testing::TestWithParam<OldModel> {};

TEST_P(OldOpset, KeepsItsAnswers) {
  const OldModel& old = GetParam();
  const std::string constants = old.constants.empty() ? "" : "<" + old.constants + ">";
  const Graph graph = text_model(old.opset, "g (float[2, 4, 5, 6] x" + old.inputs + ") => (float[?, ?, ?, ?] y) " +
                                                constants + "{" + old.nodes + "}");
  for (const int target : {13, 19, 21}) {
    SCOPED_TRACE(target);
    if (target <= old.opset || (old.name == "GroupNorm" && target < 21)) continue;  // the checker calls it deprecated
    const Prepared prepared = prepared_alike(graph, {.least_opset = target, .fuse = false});
    EXPECT_EQ(prepared.graph.opset(), target);
    EXPECT_TRUE(prepared.rewritten);
  }
}

INSTANTIATE_TEST_SUITE_P(Adapters, OldOpset, testing::ValuesIn(kOldModels),
                         [](const auto& test) { return test.param.name; });

TEST(ConvertOpset, ASoftmaxOverTheLastAxisStaysOneNode) {
  EXPECT_EQ(operators_after(9, "g (float[N, 5] x) => (float[N, 5] y) { y = Softmax(x) }"), (Counts{{"Softmax", 1}}));
  EXPECT_EQ(operators_after(9, "g (float[N, 5, 1, 1] x) => (float[N, 5, 1, 1] y) { y = Softmax(x) }"),
            (Counts{{"Softmax", 1}}));
}

TEST(ConvertOpset, NamesOriginsAndExclusionsSurvive) {
  Graph graph = text_model(
      8, "g (float[1, 1, 2, 2] x) => (float[1, 1, 2, 2] y) { y = ImageScaler <scale = 2.0, bias = [1.0]> (x) }");
  maker_of(graph, "y").frozen = true;
  maker_of(graph, "y").origins = {"call"};
  Graph converted = prepared_alike(graph).graph;
  const Node& last = maker_of(converted, "y");
  EXPECT_EQ(last.name(), "ImageScaler_0");
  EXPECT_THAT(last.origins, ElementsAre("call"));
  EXPECT_TRUE(last.frozen);
  EXPECT_THAT(converted.producer(last.input(0))->origins, ElementsAre("call", "ImageScaler_0"));
  EXPECT_TRUE(converted.producer(last.input(0))->frozen);
}

TEST(ConvertOpset, RefusesWhatHasNoEqual) {
  const auto error = [](int opset, const std::string& text) {
    Monitor monitor;
    return error_of([&] { prepare(text_model(opset, text), {.least_opset = 19}, monitor); });
  };
  EXPECT_THAT(error(6, "g (float[1] x) => (float[1] y) { y = Relu(x) }"), HasSubstr("has opset 6"));
  EXPECT_THAT(error(9,
                    "g (float[2, 1] x, float[1] p_k) => (float[1] m) { y, m, v, a, b = BatchNormalization(x, p_k, p_k, "
                    "p_k, p_k) }"),
              HasSubstr("training mode"));
}

}  // namespace
}  // namespace octile
