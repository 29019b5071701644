// A network's first convolution has a stride of 2 and three channels, which fit no vector. The same layer can be
// written with a stride of 1 on the four pixels of each 2x2 block, and each runtime is quicker at one of the forms.

#include <algorithm>
#include <array>
#include <set>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

using Pair = std::array<std::int64_t, 2>;  // for rows and for columns

/// A Conv in two dimensions with one group, explicit padding and this stride.
bool is_plain(const Node& node, const Layer& layer, std::int64_t stride) {
  const auto strides = node.get<Integers>("strides", {1, 1});
  return layer.groups == 1 && layer.weight_shape.size() == 4 && strides == Integers{stride, stride} &&
         holds_only(node, "dilations", 1) && node.get<std::string>("auto_pad", "NOTSET") == "NOTSET";
}

/// Every second pixel of an image.
struct Phase {
  ValueId image = kNone;
  Pair start = {-1, -1};
  std::vector<NodeId> slices;
};

/// Adds what one Slice takes along an axis. False unless that is everything, or every second pixel.
bool add_stride(const Stride& stride, const Dimensions& shape, Phase& phase) {
  constexpr std::int64_t kToTheEnd = 1 << 30;
  const Dimension& size = shape[static_cast<std::size_t>(stride.axis)];
  if (stride.end < (size.known() ? size.size : kToTheEnd)) return false;
  if (stride.start == 0 && stride.step == 1) return true;
  if (stride.axis < 2 || stride.step != 2 || stride.start < 0 || stride.start > 1) return false;
  return std::exchange(phase.start[static_cast<std::size_t>(stride.axis - 2)], stride.start) < 0;
}

std::optional<Phase> phase_of(const Rewriting& model, ValueId value) {
  Phase phase{value};
  while (std::ranges::min(phase.start) < 0) {
    const NodeId id = model.graph.value(phase.image).producer();
    const auto strides = model.may_change(id) ? strides_of(model.graph, model.graph.node(id)) : std::nullopt;
    if (!strides) return std::nullopt;
    phase.image = model.graph.node(id).input(0);
    phase.slices.push_back(id);
    const Dimensions shape = model.graph.value(phase.image).shape.value_or(Dimensions());
    if (!std::ranges::all_of(*strides, [&](const Stride& each) { return add_stride(each, shape, phase); }))
      return std::nullopt;
  }
  return phase;
}

/// The four phases of one image that the Concat stacks, in its order. Empty if it does anything else.
std::vector<Phase> stacked_phases(const Rewriting& model, const Node& concat) {
  std::vector<Phase> phases;
  std::set<Pair> starts;
  for (const ValueId input : concat.inputs()) {
    const std::optional<Phase> phase = phase_of(model, input);
    if (!phase || (!phases.empty() && phase->image != phases[0].image)) return {};
    starts.insert(phases.emplace_back(*phase).start);
  }
  return phases.size() == 4 && starts.size() == 4 && axis_of(model.graph, concat, 0) == 1 ? phases
                                                                                          : std::vector<Phase>();
}

/// Weights for a stride of 2, or for a stride of 1 on stacked phases.
struct Kernel {
  Shape shape;
  std::vector<float> weights = std::vector<float>(element_count(shape));

  float& at(std::int64_t output, std::int64_t input, std::int64_t row, std::int64_t column) {
    return weights[static_cast<std::size_t>((((((output * shape[1]) + input) * shape[2]) + row) * shape[3]) + column)];
  }
  void for_each(const std::function<void(std::int64_t, std::int64_t, std::int64_t, std::int64_t, float)>& visit) const {
    const std::int64_t taps = shape[2] * shape[3];
    for (std::int64_t i = 0; i < std::ssize(weights); ++i)
      visit(i / taps / shape[1], i / taps % shape[1], i % taps / shape[3], i % shape[3], weights[i]);
  }
};

Kernel kernel_of(const Graph& graph, const Layer& layer) {
  return {layer.weight_shape, to_floats(*graph.constant(graph.node(layer.node).input(1)))};
}

void refit(Graph& graph, NodeId id, ValueId input, const Kernel& kernel, std::int64_t stride, Integers pads) {
  graph.set_input(id, 0, input);
  replace_constant(graph, id, 1, Tensor::of(kernel.shape, kernel.weights));
  Attributes& attributes = graph.node(id).attributes;
  attributes["kernel_shape"] = Integers{kernel.shape[2], kernel.shape[3]};
  attributes["strides"] = Integers{stride, stride};
  attributes["pads"] = std::move(pads);
}

void unstack(Rewriting& model, const Layer& layer, NodeId concat, const std::vector<Phase>& phases) {
  Graph& graph = model.graph;
  const Kernel stacked = kernel_of(graph, layer);
  const std::int64_t channels = stacked.shape[1] / 4;
  Kernel wide{{stacked.shape[0], channels, 2 * stacked.shape[2], 2 * stacked.shape[3]}};
  stacked.for_each([&](std::int64_t output, std::int64_t input, std::int64_t row, std::int64_t column, float weight) {
    const Pair& start = phases[static_cast<std::size_t>(input / channels)].start;
    wide.at(output, input % channels, (2 * row) + start[0], (2 * column) + start[1]) = weight;
  });
  auto pads = graph.node(layer.node).get<Integers>("pads", Integers(4));
  for (std::int64_t& pad : pads) pad *= 2;
  refit(graph, layer.node, phases[0].image, wide, 2, std::move(pads));
  add_origin(graph.node(layer.node), graph.node(concat));
  for (const Phase& phase : phases) {
    for (const NodeId slice : phase.slices) add_origin(graph.node(layer.node), graph.node(slice));
  }
}

bool stack(Rewriting& model, const Layer& layer) {
  Graph& graph = model.graph;
  const Node& node = graph.node(layer.node);
  const ValueId image = node.input(0);
  const Kernel wide = kernel_of(graph, layer);
  const std::int64_t channels = wide.shape[1];
  Dimensions shape = graph.value(image).shape.value_or(Dimensions(4));
  Shape stacked_shape = {wide.shape[0], 4 * channels, 0, 0};
  auto pads = node.get<Integers>("pads", Integers(4));
  Pair shift{};  // of the taps, so that the first block starts on an even pixel
  for (std::size_t i = 0; i < 2; ++i) {
    const std::int64_t size = shape[2 + i].size, taps = wide.shape[2 + i];
    if (size <= 0 || size % 2 != 0) return false;
    const std::int64_t outputs = ((size + pads[i] + pads[2 + i] - taps) / 2) + 1;
    shift[i] = pads[i] % 2;
    stacked_shape[2 + i] = (taps + shift[i] + 1) / 2;
    pads[i] = (pads[i] + 1) / 2;
    pads[2 + i] = outputs + stacked_shape[2 + i] - 1 - pads[i] - (size / 2);
    shape[2 + i].size = size / 2;
    if (pads[2 + i] < 0) return false;
  }
  Kernel stacked{stacked_shape};
  wide.for_each([&](std::int64_t output, std::int64_t input, std::int64_t row, std::int64_t column, float weight) {
    const std::int64_t y = row + shift[0], x = column + shift[1];
    stacked.at(output, (((y % 2 * 2) + (x % 2)) * channels) + input, y / 2, x / 2) = weight;
  });
  shape[1] = {.size = 4 * channels};
  const ValueId blocks = model.value_in_shape(graph.value(image).name() + "_blocks", image, shape, 1, 1);
  // A channel's statistics stand for each of its four phases.
  for (ChannelSource& each : model.lineages.back().channels) each.channel %= layer.inputs;
  model.add(node.name() + "/SpaceToDepth", "SpaceToDepth", {image}, blocks, names_of(node),
            {{"blocksize", std::int64_t{2}}});
  refit(graph, layer.node, blocks, stacked, 1, std::move(pads));
  return true;
}

}  // namespace

bool fold_focus(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* concat = model.changeable(id, "Concat");
    const std::optional<Layer> layer =
        concat != nullptr ? model.convolution(model.graph.sole_reader(concat->output())) : std::nullopt;
    if (!layer || !is_plain(model.graph.node(layer->node), *layer, 1)) continue;
    const std::vector<Phase> phases = stacked_phases(model, *concat);
    if (!phases.empty()) unstack(model, *layer, id, phases);
    changed |= !phases.empty();
  }
  return changed;
}

bool stack_stems(Rewriting& model) {
  constexpr std::size_t kMostChannels = 3, kLeastTaps = 25;
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const std::optional<Layer> layer = model.convolution(id);
    if (layer && layer->inputs <= kMostChannels && layer->kernel >= kLeastTaps &&
        is_plain(model.graph.node(id), *layer, 2)) {
      changed |= stack(model, *layer);
    }
  }
  return changed;
}

}  // namespace octile::rewrites
