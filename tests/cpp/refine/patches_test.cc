#include "refine/measure/patches.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <numeric>
#include <random>

#include "kernels/matrix.h"
#include "runtime/session.h"

namespace octile {
namespace {

using Floats = std::vector<float>;

struct Case {
  std::string op;
  Shape input, weight;
  Attributes attributes;
};

Floats random_values(const Shape& shape, std::mt19937& random) {
  Floats values(element_count(shape));
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);
  return values;
}

/// One row for each position, with the columns of all groups.
std::vector<Floats> rows_of(Patches patches, std::size_t columns) {
  std::vector<Floats> rows;
  Floats panel(Patches::kBatch * kPanel);
  while (patches.next()) {
    const std::size_t top = rows.size();
    rows.resize(top + patches.size());
    for (std::size_t first = 0; first < columns; first += kPanel) {
      const std::size_t count = std::min(kPanel, columns - first);
      patches.gather(first, count, panel.data());
      for (std::size_t row = 0; row < patches.size(); ++row) {
        std::copy_n(&panel[row * padded(count)], count, std::back_inserter(rows[top + row]));
      }
    }
  }
  return rows;
}

void expect_patches_give_the_output(const Case& one) {
  std::mt19937 random(1);
  const Floats input = random_values(one.input, random), weights = random_values(one.weight, random);
  Graph graph;
  graph.facts.opsets[""] = 17;
  const ValueId x = graph.add_value("x", DataType::float32);
  const ValueId w = graph.add_constant("w", Tensor::of(one.weight, weights));
  graph.set_inputs(kMainBlock, {x});
  graph.set_outputs(kMainBlock, {graph.add_op(kMainBlock, "layer", one.op, {x, w}, DataType::float32, one.attributes)});
  const Tensor output = Session(graph).run({{"x", Tensor::of(one.input, input)}}).front();

  const Layer layer = layer_of(graph, graph.find_node("layer")).value();
  const Floats rows = to_rows(layer, weights);
  const std::size_t width = layer.width();
  const std::vector<Floats> patches =
      rows_of({layer, graph.node(layer.node), input, one.input, std::numeric_limits<std::size_t>::max(), 0},
              layer.groups * width);
  ASSERT_EQ(patches.size() * layer.outputs, output.size());
  const std::size_t inner = layer.is_convolution() ? element_count(std::span(output.shape()).subspan(2)) : 1;
  for (std::size_t i = 0; i < output.size(); ++i) {
    const std::size_t row = i / inner % layer.outputs, position = (i / inner / layer.outputs * inner) + (i % inner);
    const float* patch = &patches[position][row / (layer.outputs / layer.groups) * width];
    ASSERT_NEAR(std::inner_product(patch, patch + width, &rows[row * width], 0.0), output.values<float>()[i], 1e-4);
  }
}

Attribute number(std::int64_t value) { return value; }

TEST(Patches, TimesTheWeightsAreWhatOnnxRuntimeComputes) {
  std::vector<Case> cases{
      {"Conv", {2, 9, 11, 9}, {4, 9, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}}},
      {"Conv",
       {1, 4, 12, 11},
       {6, 2, 3, 2},
       {{"pads", Shape{2, 0, 1, 3}}, {"strides", Shape{2, 3}}, {"dilations", Shape{2, 1}}, {"group", number(2)}}},
      {"Conv", {1, 10, 6, 6}, {10, 1, 3, 3}, {{"group", number(10)}}},
      {"Conv", {2, 3, 20}, {2, 3, 5}, {{"strides", Shape{3}}, {"pads", Shape{4, 1}}}},
      {"Conv", {1, 2, 4, 5, 6}, {3, 2, 2, 3, 2}, {{"pads", Shape{1, 0, 1, 0, 2, 1}}}},
      {"ConvTranspose",
       {2, 4, 5, 4},
       {4, 3, 3, 2},
       {{"strides", Shape{2, 3}},
        {"pads", Shape{1, 0, 2, 1}},
        {"dilations", Shape{1, 2}},
        {"output_padding", Shape{1, 0}},
        {"group", number(2)}}},
      {"ConvTranspose", {1, 2, 5, 5}, {2, 3, 4, 4}, {{"strides", Shape{2, 2}}, {"output_shape", Shape{11, 9}}}},
      {"ConvTranspose", {1, 2, 3, 3, 3}, {2, 1, 2, 2, 2}, {{"strides", Shape{2, 2, 2}}}},
      {"Gemm", {5, 70}, {3, 70}, {{"transB", number(1)}}},
      {"Gemm", {70, 5}, {70, 3}, {{"transA", number(1)}}},
      {"MatMul", {2, 70, 6}, {6, 3}, {}},
      {"MatMul", {6}, {6, 3}, {}}};
  for (const char* op : {"Conv", "ConvTranspose"}) {
    for (const std::string pad : {"SAME_UPPER", "SAME_LOWER", "VALID"}) {
      cases.push_back({op, {1, 2, 8, 7}, {2, 2, 3, 4}, {{"auto_pad", pad}, {"strides", Shape{2, 2}}}});
      cases.push_back({op, {1, 2, 8}, {2, 2, 1}, {{"auto_pad", pad}, {"strides", Shape{2}}}});
    }
  }
  for (std::size_t i = 0; i < cases.size(); ++i) {
    SCOPED_TRACE(i);
    expect_patches_give_the_output(cases[i]);
  }
}

TEST(Patches, AreDistinctSpreadOutAndChosenByTheSeed) {
  Floats input(1000);
  std::iota(input.begin(), input.end(), 0.0F);
  const Layer layer{.kind = Layer::Kind::matmul, .input_axis = -1, .outputs = 1, .inputs = 1};
  const auto chosen = [&](std::uint64_t seed) { return rows_of({layer, Node(), input, Shape{1000, 1}, 200, seed}, 1); };
  const std::vector<Floats> rows = chosen(1);
  ASSERT_EQ(rows.size(), 200);
  for (std::size_t i = 0; i < rows.size(); ++i) EXPECT_EQ(static_cast<std::size_t>(rows[i][0]) / 5, i);
  EXPECT_EQ(chosen(1), rows);
  EXPECT_NE(chosen(2), rows);
}

}  // namespace
}  // namespace octile
