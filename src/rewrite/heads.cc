// A detector's head is a 1x1 convolution whose output is turned channels-last. Integer convolutions keep channels last
// already, so as a MatMul the head needs no transposes. It also writes floats, where a convolution would round boxes
// and scores to one scale.

#include <algorithm>
#include <map>
#include <utility>

#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

struct Head {
  Layer layer;
  Chain functions;
  NodeId reshape = kNone, transpose = kNone;
  Dimensions shape;         // of the Transpose's input
  std::size_t first = 1;    // axis of it that holds channels
  std::size_t spatial = 2;  // first axis after those
};

/// Finds the axes that a Reshape made of the channels. False if it mixed them with others.
bool find_channel_axes(const Value& before, Head& head) {
  const Dimensions shape = before.shape.value_or(Dimensions(1));
  const Dimensions& after = head.shape;
  if (after.empty() || !std::all_of(after.begin() + 1, after.end(), [](auto& each) { return each.size > 0; }))
    return false;
  head.first = shape[0].size == 1 && after[0].size != 1 ? 0 : 1;
  std::int64_t channels = 1, positions = 1, expected = 1;
  for (head.spatial = head.first; head.spatial < after.size() && std::cmp_less(channels, head.layer.outputs);)
    channels *= after[head.spatial++].size;
  for (std::size_t i = head.spatial; i < after.size(); ++i) positions *= after[i].size;
  for (std::size_t i = 2; i < shape.size(); ++i) expected *= std::max<std::int64_t>(shape[i].size, 0);
  return std::cmp_equal(channels, head.layer.outputs) && positions == expected;
}

std::optional<Head> head_at(const Rewriting& model, NodeId id) {
  const Graph& graph = model.graph;
  const Node& node = graph.node(id);
  const std::optional<Layer> layer = model.convolution(id);
  if (!layer || layer->groups != 1 || layer->kernel != 1 || is_padded(node) || !holds_only(node, "strides", 1) ||
      channel_count(graph, node.input(0)) == 0 || channel_count(graph, node.output()) == 0) {
    return std::nullopt;
  }
  Head head{*layer, model.functions_after(node.output())};
  ValueId value = head.functions.end;
  if (model.changeable(graph.sole_reader(value), "Reshape") != nullptr) {
    head.reshape = graph.sole_reader(value);
    value = graph.node(head.reshape).output();
  }
  head.transpose = graph.sole_reader(value);
  head.shape = graph.value(value).shape.value_or(Dimensions());
  const Node* transpose = model.changeable(head.transpose, "Transpose");
  if (transpose == nullptr || (head.reshape != kNone && !find_channel_axes(graph.value(node.output()), head)))
    return std::nullopt;
  const auto axes = transpose->get<Integers>("perm");
  const bool ends_in_channels = !axes.empty() && std::cmp_equal(axes.back() + 1, head.spatial);
  return ends_in_channels && head.spatial < head.shape.size() ? std::optional(head) : std::nullopt;
}

Dimensions in_order(const Dimensions& shape, const Integers& axes) {
  Dimensions ordered;
  for (const std::int64_t axis : axes) ordered.push_back(shape[static_cast<std::size_t>(axis)]);
  return ordered;
}

ValueId turned(Rewriting& model, ValueId value) {
  const Dimensions shape = model.graph.value(value).shape.value_or(Dimensions(3));
  return model.value_in_shape(model.graph.value(value).name() + "_turned", value,
                              in_order(shape, moved_last(shape.size(), 1, 2)), 1, -1);
}

/// Replaces the convolution, and gives its output with the channels last.
ValueId multiply(Rewriting& model, const Layer& layer) {
  Graph& graph = model.graph;
  const Node node = graph.node(layer.node);
  const std::vector<std::string> origins = model.remove(std::array{layer.node});
  const ValueId input = turned(model, node.input(0)), output = turned(model, node.output());
  model.add(node.name() + "/Transpose", "Transpose", {node.input(0)}, input, origins,
            {{"perm", moved_last(layer.weight_shape.size(), 1, 2)}});
  Layer product = layer;
  product.weight_axis = 1;
  const Shape shape = {layer.weight_shape[1], layer.weight_shape[0]};
  const ValueId weight =
      graph.add_constant(graph.value(node.input(1)).name() + "_turned",
                         Tensor::of(shape, from_rows(product, to_floats(*graph.constant(node.input(1))))));
  // Nothing reads the product but its bias, so it is never quantized and needs no statistics.
  const ValueId unbiased = node.input(2) == kNone ? output : graph.add_value_like(output, node.name() + "_product");
  model.add(node.name(), "MatMul", {input, weight}, unbiased, origins);
  if (unbiased != output) model.add(node.name() + "/Add", "Add", {unbiased, node.input(2)}, output, origins);
  return output;
}

void turn(Rewriting& model, const Head& head) {
  Graph& graph = model.graph;
  std::map<ValueId, ValueId> forms = {{head.functions.source, multiply(model, head.layer)}};
  for (const NodeId id : head.functions.nodes) forms[graph.node(id).output()] = turned(model, graph.node(id).output());
  model.move_nodes(head.functions.nodes, forms);
  graph.replace_uses(head.functions.end, forms[head.functions.end]);
  const Integers order = moved_last(head.shape.size(), head.first, head.spatial);
  if (head.reshape != kNone) {
    const ValueId old = graph.node(head.reshape).output();
    const Dimensions shape = in_order(head.shape, order);
    Integers sizes;
    for (const Dimension& each : shape) sizes.push_back(std::max<std::int64_t>(each.size, -1));
    const ValueId now = model.value_in_shape(graph.value(old).name() + "_turned", old, shape, 1, 1);
    model.lineages.back().channels.clear();
    graph.set_input(head.reshape, 1, model.add_integers(graph.node(head.reshape).name() + "_shape", sizes));
    graph.set_output(head.reshape, 0, now);
    graph.replace_uses(old, now);
  }
  Node& transpose = graph.node(head.transpose);
  auto axes = transpose.get<Integers>("perm");
  for (std::int64_t& axis : axes) axis = std::ranges::find(order, axis) - order.begin();
  transpose.attributes["perm"] = axes;
  if (!std::ranges::is_sorted(axes)) return;
  transpose.op = "Identity";
  transpose.attributes.clear();
}

}  // namespace

bool turn_heads(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const std::optional<Head> head = head_at(model, id);
    if (head) turn(model, *head);
    changed |= head.has_value();
  }
  return changed;
}

}  // namespace octile::rewrites
