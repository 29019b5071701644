#include "plan/draft.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "base/fail.h"
#include "base/parallel.h"
#include "graph/convert.h"
#include "graph/elementwise.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "graph/spill.h"
#include "kernels/quantize.h"
#include "plan/scales.h"
#include "plan/weight_formats.h"

namespace octile {
namespace {

// Beyond this a value is a mask's stand-in for infinity, not a number to scale by.
constexpr float kLargestUsable = 1e30F;

std::vector<float> extents_of(const Graph& graph, NodeId id) {
  const std::optional<Layer> layer = layer_of(graph, id);
  const Node& node = graph.node(id);
  const Tensor& weight = *graph.constant(node.input(layer ? 1 : 0));
  const std::vector<float> values = layer ? to_rows(*layer, to_floats(weight)) : to_floats(weight);
  if (std::ranges::count_if(values, [](float value) { return !std::isfinite(value); }) > 0) {
    fail_input("the weights of '{}' hold NaN or infinity. Mend the model, or exclude that node", node.name());
  }
  std::vector<float> extents(layer ? layer->outputs : static_cast<std::size_t>(weight.shape()[0]));
  const std::size_t width = values.size() / extents.size();
  for (std::size_t row = 0; row < extents.size(); ++row) {
    const auto found = extremes_of(std::span(values).subspan(row * width, width));
    extents[row] = std::max(-found.low, found.high);
  }
  return extents;
}

/// At 4 bits, clipping a channel's largest weights gains more than it loses. Each counts by the power of its input.
std::vector<float> narrow_scales_of(const Draft& draft, const Layer& layer) {
  const std::vector<float> rows =
      to_rows(layer, to_floats(*draft.graph.constant(draft.graph.node(layer.node).input(1))));
  std::vector<float> importance(layer.width(), 1);
  const ChannelFacts* input = layer.groups == 1 ? facts_for_input(draft.graph, layer, draft.channels) : nullptr;
  for (std::size_t i = 0; input != nullptr && i < importance.size(); ++i)
    importance[i] = input->variances[i / layer.kernel] + 1e-12F;
  return WeightFormat{.type = DataType::int4}.fit(rows, importance, {.search = true}).scales;
}

const Range* range_of(const Graph& graph, const Ranges& ranges, ValueId id) {
  const auto found = id == kNone ? ranges.end() : ranges.find(graph.value(id).name());
  return found == ranges.end() ? nullptr : &found->second;
}

/// Why the group cannot be quantized, if so.
std::optional<Choice> obstacle(const Draft& draft, const Group& group) {
  for (const ValueId id : group.measured) {
    const Range* range = range_of(draft.graph, draft.ranges, id);
    const std::string& name = draft.graph.value(id).name();
    if (range == nullptr)
      return Choice{Precision::floating, Cause::unmeasured, text("no sample gave '{}' a finite value", name)};
    if (std::max(-range->low, range->high) > kLargestUsable) {
      return Choice{Precision::floating, Cause::structure, text("'{}' holds a mask's huge values", name)};
    }
  }
  return std::nullopt;
}

}  // namespace

void Rounded::spill() {
  codes = spilled(codes);
  if (quantizer.granularity != Granularity::block || spilled_scales.defined()) return;
  const Shape shape = {std::ssize(quantizer.scales)};
  spilled_scales = spilled(Tensor::of(shape, std::exchange(quantizer.scales, {})));
  spilled_zero_points = spilled(Tensor::of(shape, std::exchange(quantizer.zero_points, {})));
}

Quantizer Rounded::take_quantizer() {
  if (spilled_scales.defined()) {
    quantizer.scales = to_floats(std::exchange(spilled_scales, {}));
    const Tensor points = converted(std::exchange(spilled_zero_points, {}), DataType::int32);
    quantizer.zero_points.assign(points.values<std::int32_t>().begin(), points.values<std::int32_t>().end());
  }
  return std::move(quantizer);
}

void Draft::add_weight(Weight weight) {
  for (const Use reader : weight.readers) weight_indices.try_emplace(reader.node, weights.size());
  weights.push_back(std::move(weight));
}

const Weight* Draft::weight_of(NodeId id) const {
  const auto found = weight_indices.find(id);
  return found == weight_indices.end() ? nullptr : &weights[found->second];
}

Weight* Draft::weight_of(NodeId id) { return const_cast<Weight*>(std::as_const(*this).weight_of(id)); }

Draft choose(const Graph& graph, const Target& target, const Goal& goal, const Scopes& scopes) {
  Draft draft{.graph = graph, .choices = first_choices(graph, target, goal, scopes)};
  add_weights(draft, target, goal);
  return draft;
}

void measure_weights(Draft& draft, int threads, const Monitor& monitor) {
  parallel_for(draft.weights.size(), threads, [&](std::size_t index) {
    monitor.check();
    Weight& weight = draft.weights[index];
    if (weight.format || !weight.extents.empty() || !draft.is_quantized(weight)) return;
    const NodeId id = weight.readers.front().node;
    weight.extents = extents_of(draft.graph, id);
    if (draft.choices[id]->narrow_weights && weight.narrow_scales.empty())
      weight.narrow_scales = narrow_scales_of(draft, *layer_of(draft.graph, id));
  });
}

void complete_ranges(const Graph& graph, Ranges& ranges) {
  const std::vector<NodeId> order = ordered_nodes(graph);
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph.node(id);
    const Range* output = range_of(graph, ranges, node.output());
    if (output == nullptr || node.outputs().size() > 1 || !(only_moves_values(graph, node) || clip_bounds(graph, node)))
      continue;
    for (const int index : data_inputs(node)) {
      const ValueId input = node.input(index);
      if (graph.sole_reader(input) == id && !graph.value(input).is_constant())
        ranges.try_emplace(graph.value(input).name(), *output);
    }
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!only_moves_values(graph, node)) continue;
    std::optional<Range> all = Range{};
    for (const int index : data_inputs(node)) {
      const Range* input = range_of(graph, ranges, node.input(index));
      all = all && input != nullptr ? std::optional(covering(*all, *input)) : std::nullopt;
    }
    for (const ValueId output : node.outputs()) {
      if (all && output != kNone) ranges.try_emplace(graph.value(output).name(), *all);
    }
  }
}

Placement spare_unmeasured(Draft& draft, const Target& target) {
  constexpr int kMostRounds = 16;
  draft.choices.resize(draft.graph.node_limit());
  for (int round = 0; round < kMostRounds; ++round) {
    Placement placement = place(draft.graph, target, draft.choices);
    bool settled = true;
    for (const Group& group : placement.groups) {
      if (placement.sites[group.sites.front()].precision == Precision::dynamic) continue;
      const std::optional<Choice> spared = obstacle(draft, group);
      if (!spared) continue;
      settled = false;
      for (const NodeId id : nodes_needing(draft.graph, target, placement, group)) draft.choices[id] = spared;
    }
    if (settled) return placement;
  }
  fail_internal("placement did not settle in {} rounds", kMostRounds);
}

}  // namespace octile
