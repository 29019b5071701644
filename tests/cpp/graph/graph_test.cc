#include "graph/graph.h"

#include <cmath>

#include "graph/convert.h"
#include "graph/order.h"
#include "support/errors.h"

namespace octile {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

ValueId unary(Graph& graph, const std::string& name, ValueId input, BlockId block = kMainBlock) {
  return graph.add_op(block, name, "Relu", {input}, DataType::float32);
}

std::vector<std::string> order_of(const Graph& graph) {
  std::vector<std::string> names;
  for (const NodeId id : ordered_nodes(graph)) names.push_back(graph.node(id).name());
  return names;
}

TEST(Graph, RepeatedNamesBecomeUnique) {
  Graph graph;
  graph.add_value("b");
  graph.add_value("b_1");
  EXPECT_EQ(graph.value(graph.add_value("b")).name(), "b_2");
}

TEST(Graph, NamesAreFoundAfterRemovalsAndSwaps) {
  Graph graph;
  const ValueId x = graph.add_value("x");
  constexpr NodeId kCount = 1000;
  for (NodeId id = 0; id < kCount; ++id) {
    unary(graph, std::to_string(id), x);
    if (id % 3 == 0) graph.remove_node(id);
  }
  for (NodeId id = 0; id < kCount; ++id) EXPECT_EQ(graph.find_node(std::to_string(id)), id % 3 == 0 ? kNone : id);
  const ValueId again = unary(graph, "3", x);
  EXPECT_EQ(graph.producer(again)->name(), "3");
  graph.swap_names(x, again);
  EXPECT_EQ(graph.find_value("x"), again);
  EXPECT_EQ(graph.find_value(graph.value(x).name()), x);
}

TEST(Graph, UsesFollowEdits) {
  Graph graph;
  const ValueId x = graph.add_value("x");
  const ValueId y = graph.add_value("y");
  for (const char* name : {"a", "b", "c"}) unary(graph, name, x);
  graph.set_input(graph.find_node("a"), 0, y);
  graph.remove_node(graph.find_node("c"));
  EXPECT_THAT(graph.value(x).uses(), ElementsAre(Use{graph.find_node("b"), 0}));
  EXPECT_EQ(graph.sole_reader(y), graph.find_node("a"));
}

TEST(Order, AnOwnerFollowsWhatItsBodyCaptures) {
  Graph graph;
  const ValueId x = graph.add_value("x");
  const ValueId captured = graph.add_value("captured");
  const BlockId body = graph.add_block();
  graph.set_outputs(body, {unary(graph, "inner", captured, body)});
  graph.set_outputs(kMainBlock, {graph.add_op(kMainBlock, "if", "If", {x}, DataType::float32, {{"b", Body{body}}})});
  const NodeId late = graph.add_node(kMainBlock, "late", "Relu", {x}, {captured});
  unary(graph, "unused", x);
  remove_unused(graph);
  EXPECT_THAT(order_of(graph), ElementsAre("late", "inner", "if"));
  EXPECT_TRUE(reachable(graph, std::vector{late}, Direction::forward)[graph.find_node("if")]);
}

TEST(Order, ACycleIsNamed) {
  Graph graph;
  const ValueId loop = graph.add_value("loop");
  graph.add_node(kMainBlock, "back", "Relu", {unary(graph, "forth", loop)}, {loop});
  EXPECT_THAT(error_of([&] { ordered_nodes(graph); }), HasSubstr("depends on its own output"));
}

TEST(Convert, EveryFloat16SurvivesARoundTrip) {
  std::vector<std::uint16_t> bits;
  for (std::uint16_t code = 0; code <= 0x7c00; ++code) bits.push_back(code);
  const Shape shape = {static_cast<std::int64_t>(bits.size())};
  const Tensor halves = Tensor::copy_of(DataType::float16, shape, std::as_bytes(std::span(bits)));
  EXPECT_EQ(to_floats(halves)[0x3c00], 1.0F);
  EXPECT_TRUE(
      std::ranges::equal(converted(converted(halves, DataType::float32), DataType::float16).bytes(), halves.bytes()));
}

TEST(Convert, Float8RoundsToEvenAndSaturates) {
  for (std::uint8_t code = 0; code < 0x7f; ++code) EXPECT_EQ(to_float8_e4m3(from_float8_e4m3(code)), code);
  EXPECT_EQ(from_float8_e4m3(to_float8_e4m3(17.0F)), 16.0F);
  EXPECT_EQ(from_float8_e4m3(to_float8_e4m3(-1e6F)), -448.0F);
}

TEST(Convert, NibblesPackLowFirst) {
  const Tensor packed = from_integers(DataType::int4, {3}, std::vector{-8, 7, -1});
  EXPECT_THAT(packed.bytes(), ElementsAre(std::byte{0x78}, std::byte{0x0f}));
  EXPECT_THAT(to_integers(packed), ElementsAre(-8, 7, -1));
}

}  // namespace
}  // namespace octile
