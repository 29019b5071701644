#include <algorithm>
#include <array>
#include <cmath>

#include "graph/convert.h"
#include "graph/layers.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

/// x * scale + shift
struct Affine {
  double scale = 1, shift = 0;
};
using Channels = std::vector<Affine>;

std::optional<Channels> batch_norm_of(const Graph& graph, const Node& node, std::size_t count) {
  if (node.outputs().size() != 1 || node.integer("training_mode", 0) != 0) return std::nullopt;
  std::array<std::vector<float>, 4> parameters;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Tensor* constant = graph.constant(node.input(i + 1));
    if (constant == nullptr || constant->size() != count) return std::nullopt;
    parameters[i] = to_floats(*constant);
  }
  const auto& [gain, bias, mean, variance] = parameters;
  const double epsilon = node.get("epsilon", 1e-5F);
  Channels channels(count);
  for (std::size_t c = 0; c < count; ++c) {
    const double scale = gain[c] / std::sqrt(variance[c] + epsilon);
    channels[c] = {scale, bias[c] - mean[c] * scale};
  }
  return channels;
}

std::optional<Channels> arithmetic_of(const Graph& graph, const Node& node, const Layer& layer) {
  const bool layer_first = node.input(0) == graph.node(layer.node).output();
  if (!node.is("Add") && !node.is("Sub") && !node.is("Mul") && !(node.is("Div") && layer_first)) return std::nullopt;
  const Tensor* constant = graph.constant(node.input(layer_first ? 1 : 0));
  const auto values = channel_values(constant, layer.weight_shape.size(), layer.outputs);
  if (!values) return std::nullopt;
  Channels channels;
  for (const double value : *values) {
    if (node.op == "Add") channels.push_back({1, value});
    if (node.op == "Sub") channels.push_back(layer_first ? Affine{1, -value} : Affine{-1, value});
    if (node.op == "Mul") channels.push_back({value, 0});
    if (node.op == "Div") channels.push_back({1 / value, 0});
  }
  return channels;
}

/// `before`, then what the follower does. Nothing if that is not a finite scale and shift.
std::optional<Channels> followed_by(const Graph& graph, const Layer& layer, const Channels& before, const Node& node) {
  std::optional<Channels> channels =
      node.is("BatchNormalization") ? batch_norm_of(graph, node, layer.outputs) : arithmetic_of(graph, node, layer);
  if (!channels) return std::nullopt;
  for (std::size_t c = 0; c < before.size(); ++c) {
    Affine& both = (*channels)[c];
    both = {before[c].scale * both.scale, before[c].shift * both.scale + both.shift};
    if (!std::isfinite(static_cast<float>(both.scale)) || !std::isfinite(static_cast<float>(both.shift))) {
      return std::nullopt;
    }
  }
  return channels;
}

/// The layer's own bias. Nothing if it is computed, or is more than a number for each channel.
std::optional<Channels> bias_of(const Graph& graph, const Layer& layer) {
  const Node& node = graph.node(layer.node);
  Channels channels(layer.outputs);
  if (node.input(2) == kNone) return channels;
  const auto bias = channel_values(graph.constant(node.input(2)), 2, layer.outputs);
  if (!bias || node.get("beta", 1.0F) != 1.0F) return std::nullopt;
  for (std::size_t c = 0; c < channels.size(); ++c) channels[c].shift = (*bias)[c];
  return channels;
}

void scale_weights(Graph& graph, const Layer& layer, const Channels& channels) {
  if (std::ranges::all_of(channels, [](const Affine& channel) { return channel.scale == 1; })) return;
  std::vector<float> rows = to_rows(layer, to_floats(*graph.constant(graph.node(layer.node).input(1))));
  const std::size_t width = layer.width();
  for (std::size_t c = 0; c < channels.size(); ++c) {
    const auto scale = static_cast<float>(channels[c].scale);
    for (float& weight : std::span(rows).subspan(c * width, width)) weight *= scale;
  }
  const auto stored = std::make_shared<const std::vector<float>>(from_rows(layer, std::move(rows)));
  replace_constant(graph, layer.node, 1, Tensor(DataType::float32, layer.weight_shape, stored->data(), stored));
}

void set_bias(Graph& graph, const Layer& layer, const Channels& channels) {
  std::vector<float> bias;
  for (const Affine& channel : channels) bias.push_back(static_cast<float>(channel.shift));
  if (graph.node(layer.node).input(2) == kNone && std::ranges::count(bias, 0.0F) == std::ssize(bias)) return;
  replace_constant(graph, layer.node, 2, Tensor::of({std::ssize(bias)}, bias));
}

bool may_fold(const Node& node) {
  return node.is("BatchNormalization") || node.is("Add") || node.is("Sub") || node.is("Mul") || node.is("Div");
}

bool fold_into(Graph& graph, const Layer& layer) {
  std::optional<Channels> folded;
  for (NodeId next = foldable_follower(graph, layer.node); next != kNone && may_fold(graph.node(next));
       next = foldable_follower(graph, layer.node)) {
    const std::optional<Channels> before = folded ? folded : bias_of(graph, layer);
    std::optional<Channels> after = before ? followed_by(graph, layer, *before, graph.node(next)) : std::nullopt;
    if (!after) break;
    folded = std::move(after);
    absorb_follower(graph, layer.node, next);
  }
  if (!folded) return false;
  scale_weights(graph, layer, *folded);
  set_bias(graph, layer, *folded);
  return true;
}

}  // namespace

bool fold_scales(Graph& graph, Monitor& monitor) {
  bool folded = false;
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    if (!node.alive() || node.frozen || node.is("MatMul")) continue;
    monitor.check();
    if (const std::optional<Layer> layer = layer_of(graph, id)) folded |= fold_into(graph, *layer);
  }
  return folded;
}

}  // namespace octile
