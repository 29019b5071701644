// Where a ConvTranspose's stride equals its kernel, its blocks do not overlap. It is then a 1x1 convolution with a
// channel for each place in the block, which has a fast integer kernel, and a DepthToSpace.

#include <map>

#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

/// The side of the blocks, or 0 if the node is no such layer.
std::int64_t block_side(const Graph& graph, const Node& node, const Layer& layer) {
  const Shape& shape = layer.weight_shape;
  const bool plain = layer.groups == 1 && shape.size() == 4 && !is_padded(node) && holds_only(node, "dilations", 1) &&
                     holds_only(node, "output_padding", 0) && !node.attributes.contains("output_shape") &&
                     (node.input(2) == kNone || graph.constant(node.input(2)) != nullptr);
  const bool known = channel_count(graph, node.input(0)) > 0 && channel_count(graph, node.output()) > 0;
  return plain && known && shape[2] == shape[3] && node.get<Integers>("strides") == Integers{shape[2], shape[2]}
             ? shape[2]
             : 0;
}

void replace(Rewriting& model, const Layer& layer, std::int64_t side) {
  Graph& graph = model.graph;
  const Node node = graph.node(layer.node);
  const std::vector<float> old = to_floats(*graph.constant(node.input(1)));
  std::vector<float> weights;
  std::vector<std::size_t> channels;  // of the output, for each new channel
  for (std::size_t tap = 0; tap < layer.kernel; ++tap) {
    for (std::size_t output = 0; output < layer.outputs; ++output) {
      channels.push_back(output);
      for (std::size_t input = 0; input < layer.inputs; ++input)
        weights.push_back(old[(((input * layer.outputs) + output) * layer.kernel) + tap]);
    }
  }
  const auto add_like = [&](std::size_t input, Tensor tensor) {
    return graph.add_constant(graph.value(node.input(input)).name() + "_stacked", std::move(tensor));
  };
  std::vector inputs = {node.input(0),
                        add_like(1, Tensor::of({std::ssize(channels), layer.weight_shape[0], 1, 1}, weights))};
  if (node.input(2) != kNone) inputs.push_back(add_like(2, take(*graph.constant(node.input(2)), 0, channels)));

  Dimensions shape = graph.value(node.input(0)).shape.value_or(Dimensions(4));
  shape[1] = {.size = std::ssize(channels)};
  std::map<ValueId, ValueId> stacked;
  const auto stack = [&](ValueId value) {
    stacked[value] = model.value_in_shape(graph.value(value).name() + "_stacked", value, shape, 1, 1);
    // A channel's statistics stand for each place in the block.
    for (ChannelSource& each : model.lineages.back().channels) each.channel %= layer.outputs;
  };
  const Chain activation = model.functions_after(node.output());
  stack(node.output());
  for (const NodeId id : activation.nodes) stack(graph.node(id).output());
  const std::vector<std::string> origins = model.remove(std::array{layer.node});
  model.add(node.name(), "Conv", inputs, stacked[node.output()], origins);
  model.move_nodes(activation.nodes, stacked);
  model.add(node.name() + "/DepthToSpace", "DepthToSpace", {stacked[activation.end]}, activation.end, origins,
            {{"blocksize", side}});
}

}  // namespace

bool stack_upsampling(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* node = model.changeable(id, "ConvTranspose");
    const std::optional<Layer> layer = node != nullptr ? layer_of(model.graph, id) : std::nullopt;
    const std::int64_t side = layer ? block_side(model.graph, *node, *layer) : 0;
    if (!layer || side < 2) continue;
    replace(model, *layer, side);
    changed = true;
  }
  return changed;
}

}  // namespace octile::rewrites
