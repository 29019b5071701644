// Preparing folds a scale into the layer before it. One that follows an activation can only go into the layers after.

#include <algorithm>
#include <cmath>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

/// x * scales + shifts, by channel.
struct Affine {
  std::vector<float> scales, shifts;
};

/// What the node does to its input `from`, if that is affine.
std::optional<Affine> affine_of(const Graph& graph, const Node& node, ValueId from) {
  const std::size_t channels = channel_count(graph, from), rank = graph.value(from).rank().value_or(0);
  Affine affine{std::vector<float>(channels, 1), std::vector<float>(channels, 0)};
  if (node.is("BatchNormalization") && node.outputs().size() == 1) {
    std::vector<std::vector<float>> terms;  // scale, bias, mean and variance
    for (std::size_t input = 1; input <= 4; ++input) {
      const Tensor* term = graph.constant(node.input(input));
      if (term == nullptr || term->size() != channels) return std::nullopt;
      terms.push_back(to_floats(*term));
    }
    for (std::size_t c = 0; c < channels; ++c) {
      affine.scales[c] = terms[0][c] / std::sqrt(terms[3][c] + node.get("epsilon", 1e-5F));
      affine.shifts[c] = terms[1][c] - (terms[2][c] * affine.scales[c]);
    }
    return affine;
  }
  const bool first = node.input(0) == from;
  const auto numbers = channel_values(graph.constant(node.input(first ? 1 : 0)), rank, channels);
  if (!numbers) return std::nullopt;
  if (node.is("Mul")) return Affine{*numbers, affine.shifts};
  if (node.is("Add")) return Affine{affine.scales, *numbers};
  if (!first || !(node.is("Div") || node.is("Sub"))) return std::nullopt;
  for (std::size_t c = 0; c < channels; ++c)
    (node.is("Div") ? affine.scales[c] : affine.shifts[c]) = node.is("Div") ? 1 / (*numbers)[c] : -(*numbers)[c];
  return affine;
}

struct AffineRun {
  std::vector<NodeId> nodes;
  ValueId source = kNone, end = kNone;
  Affine whole;
};

/// The affine nodes from `first` on, each the only reader of the one before.
AffineRun affine_run(const Rewriting& model, NodeId first) {
  const Graph& graph = model.graph;
  const Node& start = graph.node(first);
  const ValueId source = start.input(graph.constant(start.input(0)) != nullptr ? 1 : 0);
  const std::size_t channels = channel_count(graph, source);
  AffineRun run{
      .source = source, .end = source, .whole = {std::vector<float>(channels, 1), std::vector<float>(channels)}};
  for (NodeId id = first; channels > 0 && model.may_change(id); id = graph.sole_reader(run.end)) {
    const std::optional<Affine> step = affine_of(graph, graph.node(id), run.end);
    if (!step || channel_count(graph, graph.node(id).output()) != channels) break;
    for (std::size_t c = 0; c < channels; ++c) {
      run.whole.scales[c] *= step->scales[c];
      run.whole.shifts[c] = (run.whole.shifts[c] * step->scales[c]) + step->shifts[c];
    }
    run.nodes.push_back(id);
    run.end = graph.node(id).output();
  }
  return run;
}

bool is_uniform(const std::vector<float>& numbers) {
  return std::ranges::count(numbers, numbers[0]) == std::ssize(numbers);
}

/// Elsewhere, as after a norm or on the model's input, unlike scales are what makes the channels' ranges alike.
bool follows_activation(const Graph& graph, ValueId id) {
  const Node* maker = graph.producer(id);
  return maker != nullptr && (maker->is("PRelu") || (is_scalar_function(graph, *maker) && !maker->is("Div")));
}

/// Whether the value is x * (1 + erf) or x * (1 + tanh). Runtimes fuse a GELU only with the half that follows.
bool is_doubled_gelu(const Graph& graph, ValueId id) {
  const auto is_made_by = [&](ValueId value, std::string_view op, const auto& accepts_an_input) {
    const Node* maker = graph.producer(value);
    return maker != nullptr && maker->is(op) && std::ranges::any_of(maker->inputs(), accepts_an_input);
  };
  const auto is_curve = [&](ValueId value) {
    const Node* maker = graph.producer(value);
    return maker != nullptr && (maker->is("Erf") || maker->is("Tanh"));
  };
  return is_made_by(id, "Mul", [&](ValueId gate) { return is_made_by(gate, "Add", is_curve); });
}

void fold_into(Graph& graph, const Layer& layer, const Affine& affine) {
  const Node& node = graph.node(layer.node);
  std::vector<float> weights = to_floats(*graph.constant(node.input(1)));
  const Tensor* given = graph.constant(node.input(2));
  std::vector<float> bias = given != nullptr ? to_floats(*given) : std::vector<float>(layer.outputs);
  for (std::size_t row = 0; row < layer.outputs; ++row) {
    const std::size_t first = row / (layer.outputs / layer.groups) * (layer.inputs / layer.groups);
    double shift = 0;
    for (std::size_t column = 0; column < layer.width(); ++column) {
      float& weight = weights[(row * layer.width()) + column];
      shift += static_cast<double>(weight) * affine.shifts[first + (column / layer.kernel)];
      weight *= affine.scales[first + (column / layer.kernel)];
    }
    bias[row] += static_cast<float>(shift);
  }
  replace_constant(graph, layer.node, 1, Tensor::of(layer.weight_shape, weights));
  replace_constant(graph, layer.node, 2, Tensor::of(Shape{std::ssize(bias)}, bias));
}

bool fold_run(Rewriting& model, const AffineRun& run) {
  // Smaller scales could not be divided out of the statistics again.
  constexpr float kLeastScale = 1e-6F, kMostScale = 1e6F;
  Graph& graph = model.graph;
  Affine folded = run.whole;
  const auto is_usable = [](float scale) { return std::abs(scale) > kLeastScale && std::abs(scale) < kMostScale; };
  if (run.nodes.empty() || graph.value(run.end).is_output() || !std::ranges::all_of(folded.scales, is_usable) ||
      is_doubled_gelu(graph, run.source)) {
    return false;
  }
  std::vector<Layer> readers;
  for (const Use use : graph.value(run.end).uses()) {
    const std::optional<Layer> layer = model.convolution(use.node);
    if (!layer) return false;
    readers.push_back(*layer);
  }
  const bool uniform = is_uniform(folded.scales) && is_uniform(folded.shifts);
  // A convolution pads with zeros after the shift, so the shift must stay before it.
  const bool keeps_shift =
      std::ranges::any_of(folded.shifts, [](float shift) { return shift != 0; }) &&
      std::ranges::any_of(readers, [&](const Layer& layer) { return is_padded(graph.node(layer.node)); });
  if ((!uniform && !follows_activation(graph, run.source)) || (keeps_shift && (!uniform || run.nodes.size() < 2)))
    return false;

  const std::string name = graph.node(run.nodes.back()).name();
  const std::vector<std::string> origins = model.remove(run.nodes);
  ValueId input = run.source;
  if (keeps_shift) {
    const float scale = folded.scales[0], shift = folded.shifts[0];
    input = model.value_of_line(graph.value(run.end).name() + "_unscaled", run.end, 1 / scale, 0);
    model.add(name, "Add", {run.source, graph.add_constant(name + "_shift", Tensor::scalar(shift / scale))}, input,
              origins);
    std::ranges::fill(folded.shifts, 0.0F);
  } else {
    Lineage& lineage = model.lineages.emplace_back(Lineage{.value = input});
    for (std::size_t c = 0; c < folded.scales.size(); ++c)
      lineage.channels.push_back({run.end, c, 1 / folded.scales[c], -folded.shifts[c] / folded.scales[c]});
  }
  for (const Layer& layer : readers) {
    fold_into(graph, layer, folded);
    graph.set_input(layer.node, 0, input);
    if (!keeps_shift) std::ranges::copy(origins, std::back_inserter(graph.node(layer.node).origins));
  }
  return true;
}

}  // namespace

bool fold_scales_forward(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    if (model.may_change(id) && model.graph.node(id).inputs().size() >= 2)
      changed |= fold_run(model, affine_run(model, id));
  }
  return changed;
}

}  // namespace octile::rewrites
