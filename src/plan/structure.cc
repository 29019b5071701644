#include "plan/structure.h"

#include <algorithm>
#include <array>
#include <limits>
#include <ranges>

#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

// Sharing a scale then costs the narrowest input three of its eight bits.
constexpr float kUnlikeRatio = 8;

void spare(Choices& choices, NodeId id, const char* reason) {
  if (!choices[id]) choices[id] = Choice{Precision::floating, Cause::structure, reason};
}

Choice exactly(const char* reason) {
  return {.precision = Precision::floating, .cause = Cause::structure, .reason = reason, .exact = true};
}

/// By node id: whether a layer lies on the far side of it in that direction.
std::vector<bool> beyond_layers(const Graph& graph, std::span<const NodeId> order, Direction direction) {
  std::vector<NodeId> layers;
  std::ranges::copy_if(order, std::back_inserter(layers),
                       [&](NodeId id) { return counts_as_layer(graph, graph.node(id)); });
  return reachable(graph, layers, direction);
}

bool is_layer_norm(const Node& node) {
  if (node.op.ends_with("LayerNormalization") || node.is("RMSNormalization") || node.is("Pow")) return true;
  return node.is("ReduceMean") && node.get<std::vector<std::int64_t>>("axes") == std::vector<std::int64_t>{-1};
}

}  // namespace

void spare_attention_masks(const Graph& graph, std::span<const NodeId> order, Choices& choices) {
  constexpr const char* kReason = "part of an attention mask, whose huge constant would set the scale";
  const std::vector<bool> after_layer = beyond_layers(graph, order, Direction::forward);
  const std::vector<bool> before_layer = beyond_layers(graph, order, Direction::backward);
  std::vector<NodeId> pending;
  for (const NodeId id : order) {
    const Node& softmax = graph.node(id);
    if (!softmax.is("Softmax") || !before_layer[id]) continue;
    std::vector<NodeId> path = {id};
    const Node* maker = graph.producer(softmax.input(0));
    for (; maker != nullptr && path.size() < 4 && only_moves_values(graph, *maker);
         maker = graph.producer(maker->input(0))) {
      path.push_back(graph.value(maker->output()).producer());
    }
    if (maker == nullptr || !(maker->is("Add") || maker->is("Sub") || maker->is("Where"))) continue;
    for (const NodeId step : path) spare(choices, step, kReason);
    pending.push_back(graph.value(maker->output()).producer());
  }
  std::vector<bool> seen(graph.node_limit());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (graph.value(graph.node(id).output()).type == DataType::float32) spare(choices, id, kReason);
    for (const ValueId input : graph.node(id).inputs()) {
      const NodeId maker = input == kNone ? kNone : graph.value(input).producer();
      if (maker == kNone || after_layer[maker] || seen[maker]) continue;
      seen[maker] = true;
      pending.push_back(maker);
    }
  }
}

void spare_residual_streams(const Graph& graph, const Target& target, std::span<const NodeId> order, Choices& choices) {
  const bool widens = target.operators.contains("LayerNormalization") && target.operators.contains("Add") &&
                      target.activations.wide_type != DataType::undefined;
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!node.is("Add") || graph.constant(node.input(0)) != nullptr || graph.constant(node.input(1)) != nullptr)
      continue;
    if (!choices[id] && std::ranges::any_of(graph.value(node.output()).uses(),
                                            [&](Use use) { return is_layer_norm(graph.node(use.node)); })) {
      choices[id] = Choice{widens ? Precision::int16 : Precision::floating, Cause::structure,
                           "a transformer's residual stream, where a few channels dwarf the rest"};
    }
  }
}

void spare_what_decides_sizes(const Graph& graph, std::span<const NodeId> order, Choices& choices) {
  // A detector's objects come through these, and one more or fewer shifts none of the others' values.
  constexpr std::array kSelecting = {"NonMaxSuppression", "NonZero", "TopK", "ArgMax", "ArgMin", "Compress", "Unique"};
  std::vector<bool> decides(graph.value_limit());
  std::vector<NodeId> deciding;
  bool others = false;
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph.node(id);
    const bool passes_on =
        !reads_only_shape(node) && std::ranges::count(kSelecting, node.op) == 0 &&
        std::ranges::any_of(node.outputs(), [&](ValueId output) { return output != kNone && decides[output]; });
    const bool all_are_sizes = node.is("Range") || node.is("ConstantOfShape");
    const bool second_is_size = node.is("Expand") || node.is("Tile") || node.is("Reshape");
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.input(i) != kNone && (passes_on || all_are_sizes || (second_is_size && i == 1)))
        decides[node.input(i)] = true;
    }
    if (!choices[id] || !choices[id]->negotiable()) continue;
    if (passes_on) deciding.push_back(id);
    others = others || !passes_on;
  }
  for (const NodeId id : others ? deciding : std::vector<NodeId>()) {
    choices[id] = exactly("it decides a tensor's size, such as a sound's length, where a small error shifts all");
  }
}

void spare_index_arithmetic(const Graph& graph, std::span<const NodeId> order, Choices& choices) {
  constexpr std::array kCounting = {"ArgMax", "ArgMin", "NonMaxSuppression", "NonZero", "Range", "Shape", "TopK"};
  const std::vector<bool> before_layer = beyond_layers(graph, order, Direction::backward);
  std::vector<bool> is_index(graph.value_limit());
  const auto is_float32 = [&](ValueId id) { return id != kNone && graph.value(id).type == DataType::float32; };
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    std::size_t indices = 0, others = 0;
    for (const int slot : data_inputs(node)) {
      const ValueId input = node.input(slot);
      if (input != kNone && !graph.value(input).is_constant()) ++(is_index[input] ? indices : others);
    }
    // Where a position joins features on their way to a layer, it has become a feature.
    const bool computes = indices > 0 && (others == 0 || !before_layer[id]) && !counts_as_layer(graph, node);
    const bool counts = std::ranges::count(kCounting, node.op) > 0;
    for (const ValueId output : node.outputs()) {
      if (output != kNone) is_index[output] = computes || (counts && !is_float32(output));
    }
    if (computes && is_float32(node.output()))
      choices[id] = exactly("it computes on indices, which 8 bits would round to other positions");
  }
}

void spare_unlike_ranges(const Graph& graph, const std::map<std::string, Range>& ranges, Choices& choices) {
  const std::vector<NodeId> order = ordered_nodes(graph);
  const std::vector<bool> before_layer = beyond_layers(graph, order, Direction::backward);
  std::vector<NodeId> joins;
  for (const NodeId id : order) {
    if (!graph.node(id).is("Concat") || before_layer[id]) continue;
    float narrowest = std::numeric_limits<float>::infinity();
    float widest = 0;
    for (const ValueId input : graph.node(id).inputs()) {
      const auto found = ranges.find(graph.value(input).name());
      const Range range = found != ranges.end() ? found->second : Range{};
      if (range.high > range.low) narrowest = std::min(narrowest, range.high - range.low);
      widest = std::max(widest, range.high - range.low);
    }
    if (widest > kUnlikeRatio * narrowest) joins.push_back(id);
  }
  const std::vector<bool> joined = reachable(graph, joins, Direction::forward);
  for (const NodeId id : order) {
    if (joined[id]) spare(choices, id, "it holds unlike ranges, such as boxes and scores, which one scale would erase");
  }
}

}  // namespace octile
