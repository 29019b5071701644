#include "base/files.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "prepare/prepared.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const std::string kNormParameters = "float[4] w_g, float[4] w_b, float[4] w_m, float[4] p_v";

std::string image_model(const std::string& weights, const std::string& nodes) {
  return "g (float[N, 2, 5, 5] x, " + weights + ") => (float[?, ?, ?, ?] y) {" + nodes + "}";
}

Prepared prepared_only(const Graph& graph) {
  Monitor monitor;
  return prepare(graph, {}, monitor);
}

TEST(Prepare, AModelThatNeedsNothingKeepsItsMappedWeights) {
  const TemporaryFolder folder;
  Monitor monitor;
  write_onnx(text_model(17, R"(g (float[1, 64] x, float[4096] w_flat) => (float[1, 64] y) <int64[2] to = {64, -1}> {
    same = Identity(w_flat)  w = Reshape(same, to)  y = MatMul(x, w) })"),
             folder.path() / "m.onnx", monitor);
  const Prepared prepared = prepared_alike(read_onnx(folder.path() / "m.onnx", monitor));
  EXPECT_FALSE(prepared.rewritten);
  EXPECT_NE(prepared.graph.constant(prepared.graph.find_value("w"))->origin(), nullptr);
}

TEST(FoldConstants, FindsWeightsWhereverTheyHide) {
  const std::string weights = "float[2, 3, 1, 4] w_t, float16[4, 2, 1, 1] w_h, float[4, 2] w_f";
  for (const char* hidden : {"w = Constant <value = float[1, 2, 1, 1] {1, 2}> ()",
                             "w = Transpose <perm = [3, 0, 1, 2]> (w_t)", "a = Identity(w_h)  w = Cast <to = 1> (a)",
                             "axes = Constant <value_ints = [2, 3]> ()  w = Unsqueeze(w_f, axes)",
                             "a = Cast <to = 1> (w_h)  b = Tanh(a)  w = Mul(a, b)"}) {
    Prepared prepared = prepared_alike(text_model(13, image_model(weights, hidden + std::string(" y = Conv(x, w)"))));
    EXPECT_EQ(operator_counts(prepared.graph), (Counts{{"Conv", 1}})) << hidden;
    EXPECT_TRUE(layer_of(prepared.graph, ordered_nodes(prepared.graph).back())) << hidden;
    EXPECT_FALSE(prepared.widened);
  }
}

TEST(FoldConstants, TransposesAWideTiedEmbedding) {
  EXPECT_EQ(operators_after(13, R"(g (int64[3] i, float[70, 33] w_e) => (float[3, 70] y) {
    e = Gather(w_e, i)  t = Transpose(w_e)  y = MatMul(e, t) })"),
            (Counts{{"Gather", 1}, {"MatMul", 1}}));
}

TEST(FoldConstants, FoldsKnownSizesOfADynamicModel) {
  Prepared prepared = prepared_alike(text_model(13, R"(g (float[N, 8] x) => (float[?, ?] y)
    <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}> {
    s = Shape(x)  c = Gather(s, one)  half = Div(c, two)  a = Slice(x, zero, half, one)
    t = Shape(a)  d = Gather(t, one)  f = Cast <to = 1> (d)  r = Sqrt(f)  e = Cast <to = 7> (r)
    b = Slice(a, zero, e, one)  y = Relu(b) })"));
  EXPECT_EQ(operator_counts(prepared.graph), (Counts{{"Relu", 1}, {"Slice", 2}}));
  EXPECT_THAT(*prepared.graph.value(prepared.graph.find_value("b")).shape,
              ElementsAre(Dimension{-1, "N"}, Dimension{2}));
}

TEST(FoldConstants, DoesNotTrustStaleDeclarations) {
  EXPECT_EQ(
      operators_after(13, "g (float[N, 3] x) => (int64[2] y) <float[1, 3] a> { a = Relu(x)  s = Shape(a)  y = Neg(s) }")
          .count("Shape"),
      1);
}

TEST(FoldConstants, LeavesRandomQuantizedAndHugeTensorsAlone) {
  const Graph graph = text_model(13, R"(g (float[1] x) => (float[?, ?] y)
    <int8[1] q = {3}, float s = {0.5}, int64[2] big = {1000, 1000}> {
    d = DequantizeLinear(q, s)  r = RandomUniformLike(s)  e = Expand(s, big)  y = Sum(x, d, r, e) })");
  EXPECT_EQ(operator_counts(prepared_only(graph).graph), operator_counts(graph));
}

TEST(FoldConstants, ANodeThatCannotRunSpoilsNoOther) {
  const Graph graph =
      text_model(13, R"(g (float[2] x, bool c, float[2] w_k) => (float[?] y) <int64[2] beyond = {0, 9}> {
    k = Exp(w_k)
    y = If(c) <then_branch = t () => (float[2] r) { r = Mul(x, k) },
               else_branch = e () => (float[2] s) { bad = Gather(w_k, beyond)  s = Mul(x, bad) }> })");
  EXPECT_EQ(operator_counts(prepared_alike(graph).graph), (Counts{{"Gather", 1}, {"If", 1}, {"Mul", 2}}));
}

TEST(Prepare, NeedsNoCompleteShapes) {
  EXPECT_EQ(operators_after(11, R"(g (float[1, 4, 9] x, float[1, 4, 1] w_k) => (float[?, ?, ?] y)
    <int64[1] most = {4}, float[1] overlap = {0.5}, int64 column = {2}> {
    scores = Conv(x, w_k)  boxes = Transpose <perm = [0, 2, 1]> (x)  kept = NonMaxSuppression(boxes, scores, most, overlap)
    i = Gather <axis = 1> (kept, column)  y = Gather <axis = 1> (boxes, i) })")
                .at("NonMaxSuppression"),
            1);
}

TEST(FoldScales, ABatchNormGoesIntoAConvWithoutBias) {
  const Graph graph =
      text_model(13, image_model("float[4, 2, 3, 3] w_k, " + kNormParameters,
                                 "c = Conv(x, w_k)  y = BatchNormalization <epsilon = 0.1> (c, w_g, w_b, w_m, p_v)"));
  Prepared prepared = prepared_alike(graph);
  EXPECT_TRUE(prepared.rewritten);
  EXPECT_EQ(maker_of(prepared.graph, "y").name(), "Conv_0");
  EXPECT_THAT(maker_of(prepared.graph, "y").origins, ElementsAre("BatchNormalization_0"));
  EXPECT_EQ(prepared.graph.constant(prepared.graph.find_value("w_k")), nullptr) << "other contents need another name";
  EXPECT_EQ(operator_counts(prepared_alike(graph, {.fuse = false}).graph), operator_counts(graph));
}

TEST(FoldScales, ChainsGoIntoEveryKindOfLayer) {
  const std::string chain =
      "a = Mul(w_s, c)  b = Sub(w_s, a)  d = Div(b, p_d)  e = Sub(d, p_d)  f = Add(e, w_s)"
      "y = BatchNormalization(f, w_g, w_b, w_m, p_v)";
  const std::string shared = "float[4, 1, 1] w_s, float p_d, " + kNormParameters;
  EXPECT_EQ(operators_after(
                13, image_model("float[4, 1, 3, 3] w_k, " + shared, "c = Conv <group = 2> (x, w_k, w_b)" + chain)),
            (Counts{{"Conv", 1}}));
  EXPECT_EQ(operators_after(
                13, image_model("float[2, 2, 3, 2] w_k, " + shared, "c = ConvTranspose <group = 2> (x, w_k)" + chain)),
            (Counts{{"ConvTranspose", 1}}));
  const std::string dense = "g (float[3, 3] x, float[3, 4] w_k, float[4, 3] w_t, float[1, 4] w_s, float p_d, " +
                            kNormParameters + ") => (float[3, 4] y) {";
  for (const char* layer :
       {"c = Gemm <alpha = 2.0, beta = 3.0> (x, w_k, w_s)", "c = Gemm <transA = 1, transB = 1, beta = 0.5> (x, w_t)",
        "m = MatMul(x, w_k)  c = Add(p_d, m)"}) {
    Graph graph = prepared_alike(text_model(13, dense + layer + chain + "}")).graph;
    EXPECT_EQ(operator_counts(graph), (Counts{{"Gemm", 1}})) << layer;
    EXPECT_EQ(maker_of(graph, "y").get("alpha", 1.0F) * maker_of(graph, "y").get("beta", 1.0F), 1);
    EXPECT_THAT(graph.constant(maker_of(graph, "y").input(2))->shape(), ElementsAre(4));
  }
}

TEST(FoldScales, SharedWeightsAreCopied) {
  EXPECT_EQ(operators_after(13, image_model("float[4, 2, 1, 1] w_k, " + kNormParameters, R"(
    a = Conv(x, w_k, w_b)  b = Conv(x, w_k, w_b)  n = BatchNormalization(a, w_g, w_b, w_m, p_v)  y = Add(n, b))")),
            (Counts{{"Add", 1}, {"Conv", 2}}));
}

TEST(FoldScales, LeavesWhatIsNotByChannel) {
  const std::string weights = "float[5, 2, 1, 1] w_k, float[5] w_row, float[5, 1, 1] w_s";
  for (const char* tail : {"y = Mul(c, w_row)", "y = Div(w_s, c)", "m = Mul(c, w_s)  y = Add(m, c)"}) {
    const Graph graph = text_model(13, image_model(weights, "c = Conv(x, w_k)" + std::string(tail)));
    EXPECT_EQ(operator_counts(prepared_alike(graph).graph), operator_counts(graph)) << tail;
  }
  const Graph by_zero =
      text_model(13, image_model(weights, "c = Conv(x, w_k)  z = Constant <value_float = 0.0> ()  y = Div(c, z)"));
  EXPECT_EQ(operator_counts(prepared_only(by_zero).graph).count("Div"), 1);
}

TEST(NormaliseGemms, LeavesBatchedProductsAndFullBiases) {
  EXPECT_EQ(operators_after(13,
                            "g (float[2, 3, 3] x, float[3, 4] w_k, float[4] w_b) => (float[2, 3, 4] y) { m = MatMul(x, "
                            "w_k)  y = Add(m, w_b) }"),
            (Counts{{"Add", 1}, {"MatMul", 1}}));
  EXPECT_EQ(
      operators_after(13, R"(g (float[4, 3] x, float[3, 4] w_k, float[4, 1] w_b, float[4] w_s) => (float[4, 4] y) {
    m = Gemm <beta = 2.0> (x, w_k, w_b)  y = Mul(m, w_s) })"),
      (Counts{{"Gemm", 1}, {"Mul", 1}}));
}

TEST(FoldPads, OnlyZerosAroundTheImage) {
  const auto pads_left = [](const std::string& pads, const std::string& pad,
                            const std::string& conv = "pads = [1, 0, 0, 1]") {
    return operators_after(18, image_model("float[4, 2, 3, 3] w_k, float p_value",
                                           "n = Constant <value_ints = [" + pads +
                                               "]> ()  axes = Constant <value_ints = [-1]> ()  p = " + pad +
                                               "  y = Conv <" + conv + "> (p, w_k)"))
        .count("Pad");
  };
  EXPECT_EQ(pads_left("0, 0, 1, 2, 0, 0, 3, 0", "Pad(x, n)"), 0);
  EXPECT_EQ(pads_left("1, 2", R"(Pad(x, n, "", axes))", R"(auto_pad = "VALID")"), 0);
  EXPECT_EQ(pads_left("0, 0, 1, 2, 0, 0, 3, 0", "Pad(x, n)", R"(auto_pad = "SAME_UPPER")"), 1);
  EXPECT_EQ(pads_left("0, 0, 1, 2, 0, 0, 3, 0", "Pad(x, n, p_value)"), 1);
  EXPECT_EQ(pads_left("0, 0, 1, 2, 0, 0, 3, 0", R"(Pad <mode = "edge"> (x, n))"), 1);
  EXPECT_EQ(pads_left("0, 0, -1, 0, 0, 0, 0, 0", "Pad(x, n)"), 1);
  EXPECT_EQ(pads_left("1, 0, 0, 0, 0, 0, 0, 0", "Pad(x, n)"), 1);
}

TEST(DropPassThroughs, OutputsKeepTheirNames) {
  EXPECT_EQ(operators_after(13, R"(g (float[2] x) => (float[2] y, float[2] z, float[2] same) {
    a = Identity(x)  b = Dropout(a)  c = Relu(b)  d = Cast <to = 1> (c)  y = Identity(d)  z = Identity(d)  same = Identity(x) })"),
            (Counts{{"Identity", 2}, {"Relu", 1}}));
}

TEST(Prepare, FrozenNodesStay) {
  const std::string model = image_model("float[2, 4, 1, 1] w_k, " + kNormParameters, R"(
    n = Constant <value_ints = [0, 0, 1, 1, 0, 0, 1, 1]> ()  i = Identity(x)  p = Pad(i, n)
    k = Transpose <perm = [1, 0, 2, 3]> (w_k)  c = Conv(p, k)  y = BatchNormalization(c, w_g, w_b, w_m, p_v))");
  const auto with_frozen = [&](const std::string& value) {
    Graph graph = text_model(13, model);
    maker_of(graph, value).frozen = true;
    return operator_counts(prepared_alike(graph).graph);
  };
  EXPECT_EQ(with_frozen("n"), (Counts{{"Conv", 1}}));
  EXPECT_EQ(with_frozen("i"), (Counts{{"Conv", 1}, {"Identity", 1}}));
  EXPECT_EQ(with_frozen("p"), (Counts{{"Conv", 1}, {"Pad", 1}}));
  EXPECT_EQ(with_frozen("k").count("Transpose"), 1);
  EXPECT_EQ(with_frozen("c"), (Counts{{"BatchNormalization", 1}, {"Conv", 1}, {"Pad", 1}}));
  EXPECT_EQ(with_frozen("y"), (Counts{{"BatchNormalization", 1}, {"Conv", 1}}));
}

TEST(Prepare, WorksInsideBodies) {
  EXPECT_EQ(operators_after(13, R"(g (float[2, 3] x, float[3, 3] w_k, float[3] w_b) => (float[2, 3] y) <int64 n = {3}> {
    y = Loop(n, "", x) <body = b (int64 i, bool go, float[2, 3] s) => (bool on, float[2, 3] t) {
      on = Identity(go)  k = Transpose(w_k)  m = MatMul(s, k)  a = Add(m, w_b)  c = Mul(a, w_b)  t = Identity(c) }> })"),
            (Counts{{"Gemm", 1}, {"Identity", 1}, {"Loop", 1}}));
}

TEST(Widen, ComputesInFloat32BetweenCasts) {
  const Graph graph = text_model(
      16,
      R"(g (float16[1, 2, 3, 3] x, bool go, float16[4, 2, 1, 1] w_k) => (float16[1, 4, 3, 3] c, float16[1, 4, 3, 3] y) {
    c = Conv(x, w_k)  f = Cast <to = 1> (c)  h = Cast <to = 10> (f)  r = Relu(h)
    y = If(go) <then_branch = t () => (float16[1, 4, 3, 3] a) { half = Constant <value = float16 {14336}> ()  a = Mul(r, half) },
                else_branch = e () => (float16[1, 4, 3, 3] b) { b = Identity(c) }> })");
  const Prepared prepared = prepared_alike(graph, {}, 2e-3F);
  EXPECT_TRUE(prepared.widened && prepared.rewritten);
  EXPECT_EQ(operator_counts(prepared.graph).at("Cast"), 3);
  for (const char* name : {"w_k", "r", "a"}) {
    EXPECT_EQ(prepared.graph.value(prepared.graph.find_value(name)).type, DataType::float32) << name;
  }
  check_prepared(graph, prepared, random_sample(graph), {});
}

TEST(Widen, MakesABfloat16ModelRun) {
  const Graph graph = text_model(14, "g (bfloat16[2] x) => (bfloat16[2] y) { a = Add(x, x)  y = Mul(a, x) }");
  const Prepared prepared = prepared_only(graph);
  const Sample sample = {{"x", converted(Tensor::of<float>({2}, {1, 3}), DataType::bfloat16)}};
  check_prepared(graph, prepared, sample, {});
  EXPECT_THAT(to_floats(Session(prepared.graph).run(sample).at(0)), ElementsAre(2, 18));
}

TEST(Widen, CustomOperatorsKeepTheirTypes) {
  Graph graph = prepared_only(text_model(13, R"(g (float16[2] x) => (float16[2] y) <float16[2] b> {
    a = Relu(x)  b = custom.Op(a)  y = Relu(b) })"))
                    .graph;
  const Node& custom = graph.node(graph.find_node("Op_0"));
  EXPECT_EQ(graph.value(custom.input(0)).type, DataType::float16);
  EXPECT_EQ(graph.value(custom.output()).type, DataType::float16);
  EXPECT_EQ(graph.value(graph.find_value("b")).type, DataType::float32);
}

TEST(CheckPrepared, StopsAtADifference) {
  const Graph graph = text_model(13, "g (float[9] x) => (float[9] y) { y = LeakyRelu <alpha = 0.5> (x) }");
  Prepared prepared = prepared_only(graph);
  check_prepared(graph, prepared, random_sample(graph), {});
  maker_of(prepared.graph, "y").attributes["alpha"] = 0.51F;
  EXPECT_THAT(error_of([&] { check_prepared(graph, prepared, random_sample(graph), {}); }, ErrorKind::internal),
              HasSubstr("output 'y'"));
}

TEST(CheckPrepared, ForgivesATieThatRoundingTipped) {
  const Graph graph =
      text_model(13, "g (float[2] x) => (int64[1] y) <float[2] k = {1, 1}> { a = Mul(x, k)  y = ArgMax(a) }");
  const Sample tie = {{"x", Tensor::of<float>({2}, {1, 1})}};
  const auto check = [&](float factor, std::int64_t last) {
    Prepared prepared = prepared_only(graph);
    prepared.graph.set_constant(prepared.graph.find_value("k"), Tensor::of<float>({2}, {1, factor}));
    maker_of(prepared.graph, "y").attributes["select_last_index"] = last;
    check_prepared(graph, prepared, tie, {});
  };
  check(1.000001F, 0);
  error_of([&] { check(1.1F, 0); }, ErrorKind::internal);
  error_of([&] { check(1, 1); }, ErrorKind::internal);
}

TEST(CheckPrepared, IgnoresRandomOutputs) {
  const Graph graph =
      text_model(13, "g (float[9] x) => (float[9] y) { r = RandomNormalLike <seed = 1.0> (x)  y = Add(x, r) }");
  Prepared prepared = prepared_only(graph);
  maker_of(prepared.graph, "r").attributes["seed"] = 2.0F;
  EXPECT_NO_THROW(check_prepared(graph, prepared, random_sample(graph), {}));
}

TEST(Prepare, RealModelsKeepTheirAnswers) {
  const std::filesystem::path folder = "../shared/data/models";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << folder << " is absent";
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    SCOPED_TRACE(file.path());
    Monitor monitor;
    const Graph graph = read_onnx(file.path(), monitor);
    Sample sample = random_sample(graph, 32);
    if (const Value& first = graph.value(graph.inputs()[0]); !first.shape->front().known()) {
      sample[first.name()] = sample[first.name()].rows(0, 1);
    }
    if (sample.contains("sr")) {  // a speech model, with its sample rate
      sample["sr"] = Tensor::scalar<std::int64_t>(16000);
      sample["input"] = random_tensor({32, 576}, 1);
    }
    for (const int opset : {13, 21}) {
      const Prepared prepared = prepare(graph, {.least_opset = opset}, monitor);
      check_model(prepared.graph);
      check_prepared(graph, prepared, sample, {});
      const Counts counts = operator_counts(prepared.graph);
      EXPECT_EQ(counts.count("BatchNormalization") + counts.count("Constant") + counts.count("Flatten"), 0);
    }
  }
}

}  // namespace
}  // namespace octile
