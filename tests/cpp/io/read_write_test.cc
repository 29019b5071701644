#include <gmock/gmock.h>

#include "graph/order.h"
#include "runtime/session.h"
#include "support/errors.h"
#include "support/models.h"

namespace octile {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

onnx::ModelProto written(const Graph& graph) {
  onnx::ModelProto model;
  EXPECT_TRUE(model.ParseFromString(serialise(graph)));
  return model;
}

const Value& named(const Graph& graph, const std::string& name) {
  if (graph.find_value(name) == kNone) throw std::out_of_range(name);
  return graph.value(graph.find_value(name));
}

std::vector<float> run(const Graph& graph, const Sample& sample, std::size_t output = 0) {
  check_model(graph);
  return to_floats(Session(graph).run(sample).at(output));
}

Tensor floats(const std::vector<float>& values) { return Tensor::of({std::ssize(values)}, values); }

TEST(Read, KeepsDeclarationsDocStringsAndMetadata) {
  onnx::ModelProto model = parse_model(17, "g (float[N, 3] x, seq(int64[2]) s) => (float[N, ?] y) { y = Relu(x) }");
  model.set_doc_string("about the model");
  model.set_producer_name("exporter");
  model.set_model_version(7);
  auto& entry = *model.add_metadata_props();
  entry.set_key("labels");
  entry.set_value("cat,dog");
  auto& graph = *model.mutable_graph();
  graph.set_doc_string("about the graph");
  graph.mutable_node(0)->set_doc_string("about the node");
  graph.mutable_input(0)->set_doc_string("about x");
  graph.mutable_input(0)->mutable_type()->set_denotation("IMAGE");

  Graph read = read_proto(model);
  infer_shapes(read);
  const onnx::ModelProto again = written(read);
  EXPECT_EQ(again.doc_string(), "about the model");
  EXPECT_EQ(again.producer_name(), "exporter");
  EXPECT_EQ(again.model_version(), 7);
  EXPECT_EQ(again.metadata_props(0).value(), "cat,dog");
  EXPECT_EQ(again.graph().doc_string(), "about the graph");
  EXPECT_EQ(again.graph().node(0).doc_string(), "about the node");
  EXPECT_EQ(again.graph().input(0).SerializeAsString(), graph.input(0).SerializeAsString());
  EXPECT_EQ(again.graph().input(1).SerializeAsString(), graph.input(1).SerializeAsString());
  EXPECT_EQ(again.graph().output(0).SerializeAsString(), graph.output(0).SerializeAsString());
  EXPECT_EQ(serialise(read_proto(again)), serialise(read));
}

TEST(Read, KeepsEveryKindOfAttribute) {
  const onnx::ModelProto model = parse_model(17, R"(g (float[1] x) => (float[1] y) {
    y = custom.Op <a = -3, b = 0.5, c = "s", d = [1, -2], e = [1.5, 2.5], f = ["p", "q"], g = int8[2] {-1, 2},
                   h: ints = [], i = string[1] {"word"}> (x) })");
  const Graph graph = read_proto(written(read_proto(model)));
  const Node& node = graph.node(0);
  EXPECT_EQ(node.integer("a", 0), -3);
  EXPECT_EQ(node.get<float>("b"), 0.5F);
  EXPECT_EQ(node.get<std::string>("c"), "s");
  EXPECT_THAT(node.get<Shape>("d"), ElementsAre(1, -2));
  EXPECT_THAT(node.get<std::vector<float>>("e"), ElementsAre(1.5, 2.5));
  EXPECT_THAT(node.get<std::vector<std::string>>("f"), ElementsAre("p", "q"));
  EXPECT_THAT(to_integers(node.get<Tensor>("g")), ElementsAre(-1, 2));
  EXPECT_THAT(node.get<Shape>("h", {9}), ElementsAre());
  EXPECT_EQ(written(graph).graph().node(0).attribute(8).t().string_data(0), "word");
}

TEST(Read, TakesTypedListsOfElements) {
  const Graph graph = text_model(17, R"(g (float[1] x) => (float[1] y)
    <double[2] d = {1.5, -2}, int16[2] s = {-300, 4}, uint32[1] u = {4000000000}, bool[2] b = {1, 0},
     float16[1] h = {15360}, float[0] none = {}> { y = Relu(x) })");
  EXPECT_THAT(to_floats(named(graph, "d").constant), ElementsAre(1.5, -2));
  EXPECT_THAT(to_integers(named(graph, "s").constant), ElementsAre(-300, 4));
  EXPECT_THAT(to_integers(named(graph, "u").constant), ElementsAre(4000000000));
  EXPECT_THAT(to_integers(named(graph, "b").constant), ElementsAre(1, 0));
  EXPECT_THAT(to_floats(named(graph, "h").constant), ElementsAre(1));
  EXPECT_TRUE(named(graph, "none").is_constant());
}

TEST(Read, OldModelsListWeightsAsInputs) {
  onnx::ModelProto model = parse_model(7, "g (float[2] x, float[2] w = {1, 2}) => (float[2] y) { y = Add(x, w) }", 3);
  model.mutable_opset_import(0)->set_domain("ai.onnx");
  model.mutable_graph()->mutable_node(0)->set_domain("ai.onnx");
  const Graph graph = read_proto(model);
  EXPECT_EQ(graph.inputs().size(), 1);
  EXPECT_EQ(graph.opset(), 7);
  EXPECT_TRUE(graph.node(0).is("Add"));
  EXPECT_THAT(run(graph, {{"x", floats({10, 20})}}), ElementsAre(11, 22));
}

TEST(Read, SizesOfZeroAndMinusOneAreOpen) {
  const Graph graph = text_model(13, "g (float[0, 1] a, float[-1, 1] b) => (float[0, 1] y) { y = Add(a, b) }");
  EXPECT_FALSE(named(graph, "a").shape->at(0).known());
  EXPECT_FALSE(named(graph, "b").shape->at(0).known());
  EXPECT_EQ(run(graph, random_sample(graph, 3)).size(), 3);
}

TEST(Read, MakesNodeNamesUniqueWithoutTakingGivenOnes) {
  onnx::ModelProto model = parse_model(13, R"(g (float[1] x) => (float[1] y) {
    a = Neg(x)  b = Neg(a)  c = Neg(b)  d = Neg(c)  e = Neg(d)  y = Neg(e) })");
  const std::vector<std::string> given = {"", "n", "n", "Neg_0", "n_0", "Neg"};
  for (int i = 0; i < 6; ++i) model.mutable_graph()->mutable_node(i)->set_name(given[i]);
  const Graph graph = read_proto(model);
  std::vector<std::string> names;
  for (const NodeId id : ordered_nodes(graph)) names.push_back(graph.node(id).name());
  EXPECT_THAT(names, ElementsAre("Neg_1", "n", "n_1", "Neg_0", "n_0", "Neg"));
  EXPECT_THAT(run(graph, {{"x", floats({2})}}), ElementsAre(2));
}

TEST(Read, SortsNodes) {
  const Graph graph = text_model(13, "g (float[1] x) => (float[1] y) { y = Neg(a)  a = Abs(x) }");
  EXPECT_THAT(run(graph, {{"x", floats({2})}}), ElementsAre(-2));
}

TEST(Read, SiblingBodiesMayShareNames) {
  const Graph graph = text_model(16, R"(g (bool c, float[1] x) => (float[1] y) {
    y = If(c) <then_branch = t () => (float[1] r) <float[1] k = {2}> { r = Mul(x, k) },
               else_branch = e () => (float[1] r) <float[1] k = {3}> { r = Mul(x, k) }> })");
  EXPECT_THAT(run(graph, {{"c", Tensor::scalar(true)}, {"x", floats({5})}}), ElementsAre(10));
  EXPECT_THAT(run(graph, {{"c", Tensor::scalar(false)}, {"x", floats({5})}}), ElementsAre(15));
}

TEST(Read, MakesSparseTensorsDense) {
  for (const bool coordinates : {false, true}) {
    onnx::ModelProto model = parse_model(13, "g (float[2, 2] x) => (float[2, 2] y) { y = Add(x, w) }");
    auto& sparse = *model.mutable_graph()->add_sparse_initializer();
    sparse.add_dims(2);
    sparse.add_dims(2);
    ASSERT_TRUE(onnx::OnnxParser("float[2] w = {5, 7}").Parse(*sparse.mutable_values()).IsOK());
    const char* indices = coordinates ? "int64[2, 2] i = {0, 1, 1, 0}" : "int64[2] i = {1, 2}";
    ASSERT_TRUE(onnx::OnnxParser(indices).Parse(*sparse.mutable_indices()).IsOK());
    EXPECT_THAT(to_floats(named(read_proto(model), "w").constant), ElementsAre(0, 5, 7, 0));
    sparse.mutable_indices()->set_int64_data(0, 4);
    EXPECT_THAT(error_of([&] { read_proto(model); }), HasSubstr("out of range"));
  }
}

TEST(Read, CarriesStringsAlong) {
  const Graph graph = text_model(13, R"(g (int64[1] i) => (float[1] y) <string[2] words = {"1.5", "2.5"}> {
    word = Gather(words, i)  y = Cast <to = 1> (word) })");
  EXPECT_THAT(run(graph, random_sample(graph)), ElementsAre(2.5));
}

TEST(Read, InlinesFunctions) {
  onnx::ModelProto model = parse_model(17, R"(g (float[2] x) => (float[2] y, float[2] z) {
      y = local.Twice <slope = 0.5> (x)
      z, same = local.Leak(x) }
    <domain: "local", opset_import: ["": 17, "local": 1]>
    Twice <slope> (a) => (b) { t = local.Leak <alpha: float = @slope> (a)  b = local.Leak <alpha: float = @slope> (t) }
    <domain: "local", opset_import: ["": 17]>
    Leak <alpha: float = 0.25> (a, floor) => (b, a) { t = LeakyRelu <alpha: float = @alpha> (a)  b = Clip(t, floor) })");
  model.mutable_graph()->mutable_node(0)->set_name("block");
  model.mutable_functions(0)->mutable_node(0)->set_name("first");
  model.mutable_functions(1)->mutable_node(0)->set_name("act");
  const Graph graph = read_proto(model);
  ASSERT_NE(graph.find_node("block/first/act"), kNone);
  EXPECT_THAT(graph.node(graph.find_node("block/first/act")).origins, ElementsAre("block", "block/first"));
  EXPECT_FALSE(graph.facts.opsets.contains("local"));
  EXPECT_THAT(run(graph, {{"x", floats({-8, 1})}}, 0), ElementsAre(-2, 1));
  EXPECT_THAT(run(graph, {{"x", floats({-4, 1})}}, 1), ElementsAre(-1, 1));
}

TEST(Write, PlacesConstantsInTheInnermostBlockThatNeedsThem) {
  const Graph graph = text_model(16, R"(g (bool c, float[1] x) => (float[1] y)
    <float[1] both = {2}, float[1] one = {3}, float[1] unread = {4}> {
    y = If(c) <then_branch = t () => (float[1] r) { p = Mul(x, both)  r = Mul(p, one) },
               else_branch = e () => (float[1] s) { s = Mul(x, both) }> })");
  const onnx::GraphProto main = written(graph).graph();
  ASSERT_EQ(main.initializer_size(), 1);
  EXPECT_EQ(main.initializer(0).name(), "both");
  EXPECT_EQ(main.node(0).attribute(1).g().initializer(0).name(), "one");
}

TEST(Write, OuterValuesAndConstantsMayBeOutputs) {
  const Graph graph =
      text_model(16, R"(g (bool c, float[1] x) => (float[1] y, float[1] z, float[1] k) <float[1] k = {7}> {
    y, z = If(c) <then_branch = t () => (float[1] x, float[1] k) {},
                  else_branch = e () => (float[1] r, float[1] r) { r = Neg(x) }> })");
  for (const bool taken : {true, false}) {
    const Sample sample = {{"c", Tensor::scalar(taken)}, {"x", floats({5})}};
    EXPECT_THAT(run(graph, sample, 0), ElementsAre(taken ? 5 : -5));
    EXPECT_THAT(run(graph, sample, 1), ElementsAre(taken ? 7 : -5));
    EXPECT_THAT(run(graph, sample, 2), ElementsAre(7));
  }
}

TEST(Write, DeclaresOnlyFixedShapesAndCustomOutputs) {
  Graph graph = text_model(17, R"(g (float[N, 2] x, float[2] f) => (float[N, 2] y)
    <float[1, 2] open, float[N, 2] tapped> {
    open = Relu(x)  fixed = Relu(f)  tapped = custom.Tap(open)  y = Add(tapped, fixed) })");
  infer_shapes(graph);
  const onnx::ModelProto model = written(graph);
  std::vector<std::string> declared;
  for (const auto& info : model.graph().value_info()) declared.emplace_back(info.name());
  EXPECT_THAT(declared, ElementsAre("fixed", "tapped"));
}

TEST(Write, ChoosesTheIrVersion) {
  const auto version = [](int opset, int declared, DataType type = DataType::int8) {
    Graph graph = read_proto(parse_model(opset, "g (float[1] x) => (float[1] y) { y = custom.Op(x) }", declared));
    graph.set_input(0, 1, graph.add_constant("k", from_integers(type, {1}, std::vector{1})));
    return written(graph).ir_version();
  };
  EXPECT_EQ(version(7, 3), 4);
  EXPECT_EQ(version(13, 3), 7);
  EXPECT_EQ(version(13, 8), 8);
  EXPECT_EQ(version(19, 7), 9);
  EXPECT_EQ(version(17, 7, DataType::int4), 10);
  EXPECT_EQ(version(17, 13), 10);
  EXPECT_EQ(version(23, 13), 11);
  EXPECT_EQ(version(40, 20), 20);
}

TEST(CheckModel, RejectsWhatTheCheckerRejects) {
  check_model(text_model(13, "g (float[1, 64] x, float[64, 64] w_big) => (float[1, 64] y) { y = MatMul(x, w_big) }"));
  const Graph wrong = text_model(13, "g (float[1] x) => (float[1] y) { y = Relu <unknown = 1> (x) }");
  EXPECT_THAT(error_of([&] { check_model(wrong); }), HasSubstr("not valid ONNX"));
}

TEST(Fingerprint, FollowsWeightsAndStructureOnly) {
  Graph graph =
      text_model(13, "g (float[2] x, float[2] w_k) => (float[?] y) { a = Elu <alpha = 1.0> (x)  y = Add(a, w_k) }");
  const std::string first = fingerprint(graph);
  infer_shapes(graph);
  graph.facts.metadata.emplace_back("a", "b");
  EXPECT_EQ(fingerprint(read_proto(written(graph))), first);
  graph.node(0).attributes["alpha"] = 2.0F;
  const std::string second = fingerprint(graph);
  EXPECT_NE(second, first);
  graph.set_constant(graph.find_value("w_k"), floats({1, 2}));
  EXPECT_NE(fingerprint(graph), second);
}

std::string shape_of(const std::string& name, int opset, const std::string& text) {
  Graph graph = text_model(opset, text);
  infer_shapes(graph);
  const Value& value = named(graph, name);
  std::string words(name_of(value.type));
  if (!value.shape) return words + " of unknown rank";
  for (const Dimension& d : *value.shape) words += " " + (d.known() ? std::to_string(d.size) : d.symbol + "?");
  return words;
}

TEST(InferShapes, FollowsComputedSizes) {
  EXPECT_EQ(shape_of("r", 11, R"(g (float[N, 4, 6] x) => (float[?, ?] y) <int64 zero = {0}, int64[1] rest = {24}> {
    s = Shape(x)  n = Gather(s, zero)  m = Unsqueeze <axes = [0]> (n)  to = Concat <axis = -1> (m, rest)
    r = Reshape(x, to)  y = Relu(r) })"),
            "float32 N? 24");
}

TEST(InferShapes, AnUnknownIndexGivesAnUnknownSize) {
  EXPECT_EQ(shape_of("r", 17, R"(g (float[4, 6] x, int64[1] i) => (float[?] y) {
    s = Shape(x)  n = Gather(s, i)  r = ConstantOfShape(n)  y = Relu(r) })"),
            "float32 ?");
}

TEST(InferShapes, IgnoresStaleSizesButTrustsThoseOfUnknownOperators) {
  const std::string model = R"(g (float[N, 2] x) => (float[?, ?] y) <float[1, 2] a, float[5, 3] b> {
    a = Relu(x)  g = com.microsoft.FastGelu(a)  b = custom.Op(g)  c = Relu(b)  d = custom.Op(c)  y = Cast <to = 1> (d) })";
  EXPECT_EQ(shape_of("g", 17, model), "float32 N? 2");
  EXPECT_EQ(shape_of("c", 17, model), "float32 5 3");
  EXPECT_EQ(shape_of("d", 17, model), "undefined of unknown rank");
  EXPECT_EQ(shape_of("c", 99, model), "float32 5 3");
}

TEST(InferShapes, ReachesIntoBodiesAndThroughSequences) {
  const std::string model = R"(g (int64 n, float[3, 2] x) => (float[?, ?, ?] y) <int64 zero = {0}> {
    list = SequenceConstruct(x, x)
    all = Loop(n, "") <body = b (int64 i, bool go) => (bool on, float[?, ?] item) {
      on = Identity(go)  first = SequenceAt(list, zero)  item = Transpose(first) }>
    y = Relu(all) })";
  EXPECT_EQ(shape_of("item", 17, model), "float32 2 3");
  EXPECT_EQ(shape_of("all", 17, model), "float32 ? 2 3");
}

TEST(InferShapes, LeavesOpenWhatOpsetsDisagreeOn) {
  EXPECT_EQ(shape_of("p", 13, R"(g (float[1, 1, 2, 5] x) => (float[?, ?, ?, ?] y) {
    p = MaxPool <kernel_shape = [1, 1], strides = [2, 2], ceil_mode = 1> (x)  y = Relu(p) })"),
            "float32 1 1 ? 3");
}

TEST(InferShapes, DoesNotRepeatTheWrongDefaultOfStft) {
  EXPECT_EQ(
      shape_of("s", 17, R"(g (float[1, 128, 1] x) => (float[?, ?, ?, ?] y) <int64 step = {8}, int64 length = {16}> {
    s = STFT(x, step, "", length)  y = Relu(s) })"),
      "float32 1 15 ? 2");
}

TEST(InferShapes, SurvivesBrokenNodes) {
  EXPECT_EQ(
      shape_of("y", 23,
               R"(g (float[1, 4, 4] x, float[1, 4, 2, 2] d, int64[1099511627776] s, int64[1, 1] i) => (float[?] y) {
    a = Attention <q_num_heads = 0, kv_num_heads = 0> (x, x, x)  b = DepthToSpace <blocksize = 1099511627776> (d)
    c = GatherND <batch_dims = -7> (x, i)  e = Reshape(x, s)
    zero = Constant <value_int = 0> ()  f = SplitToSequence(x, zero)  y = Relu(x) })"),
      "float32 1 4 4");
  EXPECT_EQ(shape_of("y", 13, R"(g (float[1, 1, 4] x, float[3] b, float[1, 1, 1] w_k) => (float[?] y) {
    a = Add(x, b)  c = Conv <strides = [0]> (x, w_k)  e = Concat(x, x)  y = Relu(b) })"),
            "float32 3");
}

}  // namespace
}  // namespace octile
