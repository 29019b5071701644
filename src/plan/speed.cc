#include "plan/speed.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

// The fast kernels write channels in sixteens, and read them in fours.
constexpr std::size_t kChannelStep = 16;
constexpr std::size_t kInputStep = 4;
// Larger kernels are gathered in rows, at little more cost.
constexpr std::size_t kMostTaps = 25;
// Nodes visited by the whole search, and the fewest plans that it tries however large the graph.
constexpr std::size_t kSearchBudget = 300'000;
constexpr std::size_t kFewestTrials = 4;
// Layers that are this much faster in integer pay for any conversions around them.
constexpr double kClearGain = 2.2;
constexpr double kWorthStoring = 0.05;  // of all the layers' weights

// For targets whose speed is not known: integer work takes a third of the time.
constexpr OperatorCosts kGenericCosts = {{0, 0.018, 0, 0.3}, {0, 0.006, 0, 0.1}};

const OperatorCosts& costs_of(const Target& target, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (const auto found = target.costs.find(key); found != target.costs.end()) return found->second;
  }
  return kGenericCosts;
}

const OperatorCosts& costs_of(const Target& target, const Node& node, const std::optional<Layer>& layer) {
  if (!layer || layer->kind != Layer::Kind::conv) return costs_of(target, {node.op, layer ? "Conv" : "other"});
  const std::string kind = layer->is_depthwise() ? "Conv.depthwise" : layer->kernel == 1 ? "Conv.pointwise" : "Conv";
  const bool aligned = layer->outputs % kChannelStep == 0 && layer->inputs % kInputStep == 0;
  return costs_of(
      target, {aligned ? "" : kind + ".unaligned", layer->inputs < kChannelStep ? kind + ".narrow" : "", kind, "Conv"});
}

bool is_free(const Node& node) {
  return node.is("Reshape") || node.is("Flatten") || node.is("Squeeze") || node.is("Unsqueeze") ||
         reads_only_shape(node);
}

/// Runtimes fuse x * HardSigmoid(x) into the float convolution that makes x.
bool is_in_fused_hard_swish(const Graph& graph, const Placement& placement, NodeId id) {
  const Node* gate = &graph.node(id);
  if (gate->is("Mul") && graph.producer(gate->input(1)) != nullptr) gate = graph.producer(gate->input(1));
  if (!gate->is("HardSigmoid") || gate->input(0) != graph.node(id).input(0)) return false;
  const NodeId layer = graph.value(gate->input(0)).producer();
  return layer != kNone && graph.node(layer).is("Conv") && !is_integer(placement.nodes[layer].precision);
}

std::size_t padded(std::size_t channels) { return (channels + kChannelStep - 1) / kChannelStep * kChannelStep; }

/// By value: whether float operators alone link it to one that needs channels first. Integer convolutions keep channels
/// last, and across element-wise operators the transposes cancel.
struct LayoutNeeds {
  std::vector<bool> behind, ahead;
};

LayoutNeeds find_layout_needs(const Graph& graph, const Placement& placement) {
  LayoutNeeds needs{std::vector<bool>(graph.value_limit()), std::vector<bool>(graph.value_limit())};
  for (const ValueId id : graph.inputs()) needs.behind[id] = true;
  for (const ValueId id : graph.outputs()) needs.ahead[id] = true;
  const auto spread = [&](NodeId id, const std::vector<ValueId>& from, const std::vector<ValueId>& to,
                          std::vector<bool>& marks) {
    const Node& node = graph.node(id);
    if (is_integer(placement.nodes[id].precision) || reads_only_shape(node)) return;
    const bool marked = node.op.starts_with("Conv") || node.op.ends_with("Pool") ||
                        node.op.ends_with("Normalization") || node.is("Reshape") ||
                        std::ranges::any_of(from, [&](ValueId value) { return value != kNone && marks[value]; });
    for (const ValueId value : to) {
      if (marked && value != kNone) marks[value] = true;
    }
  };
  for (const NodeId id : placement.order) spread(id, graph.node(id).inputs(), graph.node(id).outputs(), needs.behind);
  for (const NodeId id : std::views::reverse(placement.order))
    spread(id, graph.node(id).outputs(), graph.node(id).inputs(), needs.ahead);
  return needs;
}

}  // namespace

SpeedModel::SpeedModel(const Graph& graph, const Target& target, Sizes sizes)
    : graph_(graph), target_(target), sizes_(std::move(sizes)), times_(graph.node_limit()) {
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (node.output() == kNone || is_free(node)) continue;
    const std::optional<Layer> layer = layer_of(graph, id);
    double outputs = sizes_[node.output()];
    double products = 0;
    double taps = 0;
    if (layer) {
      const bool scatters = layer->kind == Layer::Kind::conv_transpose;
      const double positions = scatters ? sizes_[node.input(0)] / static_cast<double>(layer->inputs)
                                        : outputs / static_cast<double>(layer->outputs);
      const std::size_t columns =
          layer->is_depthwise() ? padded(layer->outputs) : padded(layer->outputs / layer->groups) * layer->groups;
      products = positions * static_cast<double>(columns * layer->width());
      taps = positions *
             static_cast<double>(std::min(layer->kernel, kMostTaps) * (layer->is_depthwise() ? 1 : layer->groups));
    } else if (node.op.ends_with("Pool") || node.op.starts_with("Reduce")) {
      outputs = sizes_[node.input(0)];
    }
    const OperatorCosts& costs = costs_of(target, node, layer);
    const auto time = [&](const Cost& cost) {
      return cost.fixed + cost.per_product * products + cost.per_tap * taps + cost.per_output * outputs;
    };
    times_[id] = {time(costs.floating), time(costs.integer)};
  }
  float_time_ = time_of(place(graph, target, {}));
}

double SpeedModel::time_of(const Placement& placement) const {
  double total = 0;
  for (const NodeId id : placement.order) {
    const Node& node = graph_.node(id);
    const Node* before = graph_.producer(node.input(0));
    const bool fused_in_float = before != nullptr && before->is("Conv") && target_.fused.contains(node.op);
    if (placement.hosts[id] != kNone || fused_in_float || is_in_fused_hard_swish(graph_, placement, id)) continue;
    const Precision precision = placement.nodes[id].precision;
    // Only fully integer targets have 16-bit kernels; the others compute such a layer in float.
    const bool wide = precision == Precision::int16;
    total += wide && target_.fully_integer ? 2 * node_time(id, true) : node_time(id, is_integer(precision) && !wide);
  }
  const LayoutNeeds needs = find_layout_needs(graph_, placement);
  for (const PlacedSite& site : placement.sites) {
    total += conversion_time(placement, site, site.produced ? needs.ahead[site.value] : needs.behind[site.value]);
  }
  return total;
}

double SpeedModel::conversion_time(const Placement& placement, const PlacedSite& site, bool changes_layout) const {
  const auto is_float_reader = [&](Use use) {
    return !is_integer(placement.nodes[use.node].precision) && !reads_only_shape(graph_.node(use.node));
  };
  if (site.produced && !graph_.value(site.value).is_output() && std::ranges::none_of(site.readers, is_float_reader))
    return 0;
  const auto time = [&](std::string_view key) {
    const Cost& cost = costs_of(target_, {key}).integer;
    return cost.fixed + cost.per_output * sizes_[site.value];
  };
  const bool matrices = !site.produced && std::ranges::all_of(site.readers, [&](Use use) {
    return graph_.node(use.node).is("MatMul") || graph_.node(use.node).is("Gemm");
  });
  return time(site.produced ? "dequantize" : "quantize") + (changes_layout && !matrices ? time("relayout") : 0);
}

void store_slow_weights(const Graph& graph, Choices& choices) {
  std::vector<NodeId> layers = ordered_nodes(graph);
  std::erase_if(layers, [&](NodeId id) {
    return !choices[id] || !(choices[id]->negotiable() || choices[id]->cause == Cause::slower) || !layer_of(graph, id);
  });
  const auto weights = [&](NodeId id) { return static_cast<double>(graph.constant(graph.node(id).input(1))->size()); };
  double total = 0;
  for (const NodeId id : layers) total += weights(id);
  const bool none_integer = std::ranges::none_of(layers, [&](NodeId id) { return choices[id]->takes_quantizers(); });
  const double least =
      none_integer ? std::min<double>(kLeastStoredWeights, kWorthStoring * total) : kWorthStoring * total;
  for (const NodeId id : layers) {
    if (choices[id]->precision != Precision::floating || weights(id) < least) continue;
    choices[id]->precision = Precision::weights8;
    choices[id]->reason += ", so it only stores its weights in 8 bits";
  }
}

void spare_slow_layers(const Graph& graph, const Target& target, const SpeedModel& speed, Choices& choices,
                       const Monitor& monitor) {
  std::vector<NodeId> layers = ordered_nodes(graph);
  std::erase_if(layers, [&](NodeId id) { return !choices[id] || !choices[id]->negotiable() || !layer_of(graph, id); });
  if (target.costs.empty() || layers.empty()) return;

  double best = speed.time_of(place(graph, target, choices));
  std::size_t trials = std::max(kFewestTrials, kSearchBudget / graph.node_limit());
  const auto try_float = [&](std::span<const NodeId> run) {
    double floating = 0, integer = 0;
    std::vector<std::pair<NodeId, Choice>> before;
    for (const NodeId id : run) {
      if (!choices[id]->negotiable()) continue;
      floating += speed.node_time(id, false);
      integer += speed.node_time(id, true);
      before.emplace_back(id, *choices[id]);
    }
    const bool whole = run.size() == layers.size();
    if (before.empty() || trials == 0 || (floating > kClearGain * integer && run.size() > 2 && !whole)) return;
    --trials;
    monitor.check();
    for (const auto& entry : before)
      choices[entry.first] = Choice{Precision::floating, Cause::slower, "it is faster in float here"};
    const double time = speed.time_of(place(graph, target, choices));
    if (time < best) {
      best = time;
      return;
    }
    for (auto& [id, choice] : before) choices[id] = std::move(choice);
  };
  // Short runs first, so that a long one is given up only if its good parts do not pay either.
  const std::size_t shortest = std::bit_ceil(std::max<std::size_t>(1, 3 * layers.size() / trials));
  for (std::size_t length = shortest; length < layers.size(); length *= 2) {
    for (std::size_t first = 0; first < layers.size(); first += std::max<std::size_t>(1, length / 2)) {
      try_float(std::span(layers).subspan(first, std::min(length, layers.size() - first)));
    }
  }
  trials = 1;
  try_float(layers);
  store_slow_weights(graph, choices);
}

}  // namespace octile
