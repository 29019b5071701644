#include "graph/operators.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/convert.h"

namespace octile {
namespace {

bool is_among(const Node& node, const std::set<std::string_view>& ops) {
  return node.domain.empty() && ops.contains(node.op);
}

}  // namespace

std::vector<int> data_inputs(const Node& node) {
  static const std::set<std::string_view> kAllData = {"Add", "Sub", "Mul",  "Div",    "Max",
                                                      "Min", "Sum", "Mean", "Concat", "PRelu"};
  if (node.is("Where")) return {1, 2};
  if (node.is("MatMul") || node.is("Gemm")) return {0, 1};
  std::vector<int> inputs(is_among(node, kAllData) ? node.inputs().size()
                                                   : std::min<std::size_t>(node.inputs().size(), 1));
  std::iota(inputs.begin(), inputs.end(), 0);
  return inputs;
}

bool only_moves_values(const Graph& graph, const Node& node) {
  static const std::set<std::string_view> kMovers = {
      "Concat",   "DepthToSpace", "Expand",    "Flatten",   "Gather",   "GlobalMaxPool",
      "Identity", "ReduceMax",    "ReduceMin", "Reshape",   "Slice",    "SpaceToDepth",
      "Split",    "Squeeze",      "Tile",      "Transpose", "Unsqueeze"};
  if (node.is("MaxPool")) return node.output(1) == kNone;
  if (node.is("Resize")) return node.get<std::string>("mode", "nearest") == "nearest";
  if (node.is("Pad")) {
    const Tensor* filler = graph.constant(node.input(2));
    return node.input(2) == kNone ||
           (filler != nullptr && std::ranges::count(to_floats(*filler), 0.0F) == std::ssize(to_floats(*filler)));
  }
  return is_among(node, kMovers);
}

bool reads_only_shape(const Node& node) { return node.is("Shape") || node.is("Size"); }

bool is_one_for_each_channel(const Value& value) {
  return value.shape && value.shape->size() > 2 &&
         std::all_of(value.shape->begin() + 2, value.shape->end(),
                     [](const Dimension& each) { return each.size == 1; });
}

std::vector<int> gain_inputs(const Graph& graph, const Node& node) {
  if (node.is("Mul")) return {graph.constant(node.input(0)) != nullptr ? 0 : 1};
  if (node.is("LayerNormalization")) return node.input(2) == kNone ? std::vector{1} : std::vector{1, 2};
  if (node.is("RMSNormalization") || node.is("SimplifiedLayerNormalization")) return {1};
  if (node.domain == "com.microsoft" && node.op == "SkipSimplifiedLayerNormalization") return {2};
  return {};
}

Use bias_after(const Graph& graph, const Node& matmul) {
  const NodeId reader = graph.sole_reader(matmul.output());
  const Tensor* weight = graph.constant(matmul.input(1));
  if (reader == kNone || weight == nullptr || !graph.node(reader).is("Add") || graph.node(reader).frozen) return {};
  for (const int input : {0, 1}) {
    const Tensor* bias = graph.constant(graph.node(reader).input(input));
    if (bias != nullptr && !bias->shape().empty() && bias->shape().back() == weight->shape().back() &&
        bias->size() == static_cast<std::size_t>(bias->shape().back())) {
      return {reader, input};
    }
  }
  return {};
}

}  // namespace octile
