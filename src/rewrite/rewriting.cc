#include "rewrite/rewriting.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/fail.h"
#include "graph/convert.h"
#include "graph/order.h"

namespace octile {

Rewriting::Rewriting(const Graph& prepared, std::span<const std::string> spared)
    : graph(prepared), spared_(prepared.node_limit()) {
  for (const std::string& name : spared) {
    if (const NodeId id = graph.find_node(name); id != kNone) spared_[id] = true;
  }
}

bool Rewriting::may_change(NodeId id) const {
  return id != kNone && graph.node(id).block() == kMainBlock && !graph.node(id).frozen &&
         !(id < std::ssize(spared_) && spared_[id]);
}

std::vector<NodeId> Rewriting::candidates() const {
  std::vector<NodeId> order = ordered_nodes(graph);
  std::erase_if(order, [&](NodeId id) { return !may_change(id) || graph.node(id).output() == kNone; });
  return order;
}

const Node* Rewriting::changeable(NodeId id, std::string_view op) const {
  return may_change(id) && graph.node(id).is(op) ? &graph.node(id) : nullptr;
}

std::optional<Layer> Rewriting::convolution(NodeId id) const {
  const Node* node = changeable(id, "Conv");
  if (node == nullptr || (node->input(2) != kNone && graph.constant(node->input(2)) == nullptr)) return std::nullopt;
  return layer_of(graph, id);
}

Chain Rewriting::functions_after(ValueId source) const {
  return chain_after(graph, source, [&](const Node& node) {
    const Value& result = graph.value(node.output());
    return is_scalar_function(graph, node) && may_change(result.producer()) &&
           result.rank() == graph.value(source).rank();
  });
}

std::vector<std::string> Rewriting::remove(std::span<const NodeId> nodes) {
  std::vector<std::string> names;
  for (const NodeId id : nodes) {
    std::ranges::move(names_of(graph.node(id)), std::back_inserter(names));
    graph.remove_node(id);
  }
  return names;
}

NodeId Rewriting::add(const std::string& name, std::string op, const std::vector<ValueId>& inputs, ValueId output,
                      std::span<const std::string> origins, Attributes attributes) {
  const NodeId id = graph.add_node(kMainBlock, name, std::move(op), inputs, {output}, std::move(attributes));
  Node& added = graph.node(id);
  std::ranges::remove_copy(origins, std::back_inserter(added.origins), added.name());
  return id;
}

void Rewriting::add_slice(ValueId source, std::size_t first, std::size_t count, ValueId output,
                          std::span<const std::string> origins) {
  const std::string name = graph.value(output).name() + "/Slice";
  const auto start = static_cast<std::int64_t>(first);
  add(name, "Slice",
      {source, add_integers(name + "_start", {start}),
       add_integers(name + "_end", {start + static_cast<std::int64_t>(count)}), add_integers(name + "_axis", {1})},
      output, origins);
}

void Rewriting::move_nodes(std::span<const NodeId> nodes, const std::map<ValueId, ValueId>& forms) {
  for (const NodeId id : nodes) {
    for (std::size_t input = 0; input < graph.node(id).inputs().size(); ++input) {
      if (const auto found = forms.find(graph.node(id).input(input)); found != forms.end())
        graph.set_input(id, input, found->second);
    }
    graph.set_output(id, 0, forms.at(graph.node(id).output()));
  }
}

ValueId Rewriting::add_integers(const std::string& name, const Integers& values) {
  return graph.add_constant(name, Tensor::of(Shape{std::ssize(values)}, values));
}

ValueId Rewriting::value_of_channels(const std::string& name, std::vector<ChannelSource> channels) {
  Lineage lineage{.value = graph.add_value_like(channels.front().value, name)};
  std::size_t available = 0;
  for (const ChannelSource& each : channels) {
    if (std::ranges::count(lineage.sources, each.value) > 0) continue;
    lineage.sources.push_back(each.value);
    available += channel_count(graph, each.value);
  }
  std::optional<Dimensions>& shape = graph.value(lineage.value).shape;
  if (available == 0 || !shape) fail_internal("the channels of '{}' are not known", name);
  (*shape)[1] = {.size = std::ssize(channels)};
  lineage.growth = static_cast<double>(channels.size()) / static_cast<double>(available);
  lineage.channels = std::move(channels);
  return lineages.emplace_back(std::move(lineage)).value;
}

ValueId Rewriting::value_of_function(const std::string& name, ValueId source, std::function<float(float)> function) {
  return lineages.emplace_back(Lineage{graph.add_value_like(source, name), {source}, std::move(function)}).value;
}

ValueId Rewriting::value_of_line(const std::string& name, ValueId source, float scale, float shift) {
  const ValueId id = value_of_function(name, source, [=](float x) { return (scale * x) + shift; });
  for (std::size_t channel = 0; channel < channel_count(graph, source); ++channel)
    lineages.back().channels.push_back({source, channel, scale, shift});
  return id;
}

ValueId Rewriting::value_in_shape(const std::string& name, ValueId source, Dimensions shape, int source_axis,
                                  int axis) {
  const std::int64_t channels = shape[axis < 0 ? shape.size() - 1 : static_cast<std::size_t>(axis)].size;
  const ValueId id = graph.add_value(name, DataType::float32);
  graph.value(id).shape = std::move(shape);
  lineages.push_back({.value = id,
                      .sources = {source},
                      .channels = channels_of(source, 0, static_cast<std::size_t>(std::max<std::int64_t>(channels, 0))),
                      .axis = axis,
                      .source_axis = source_axis});
  return id;
}

std::size_t channel_count(const Graph& graph, ValueId id) {
  if (id == kNone) return 0;
  const Value& value = graph.value(id);
  if (value.type != DataType::float32 || value.is_constant() || !value.shape || value.shape->size() < 3) return 0;
  return static_cast<std::size_t>(std::max<std::int64_t>((*value.shape)[1].size, 0));
}

std::vector<ChannelSource> channels_of(ValueId value, std::size_t first, std::size_t count) {
  std::vector<ChannelSource> channels;
  for (std::size_t i = 0; i < count; ++i) channels.push_back({value, first + i});
  return channels;
}

std::vector<std::string> names_of(const Node& node) {
  std::vector<std::string> names = {node.name()};
  names.insert(names.end(), node.origins.begin(), node.origins.end());
  return names;
}

bool holds_only(const Node& node, std::string_view attribute, std::int64_t number) {
  return std::ranges::all_of(node.get<Integers>(attribute), [&](std::int64_t each) { return each == number; });
}

bool is_padded(const Node& convolution) {
  return !holds_only(convolution, "pads", 0) || convolution.get<std::string>("auto_pad").starts_with("SAME");
}

std::int64_t axis_of(const Graph& graph, const Node& node, std::int64_t fallback) {
  const std::int64_t axis = node.integer("axis", fallback);
  return axis < 0 ? axis + static_cast<std::int64_t>(graph.value(node.input(0)).rank().value_or(0)) : axis;
}

std::optional<std::vector<Stride>> strides_of(const Graph& graph, const Node& slice) {
  if (!slice.is("Slice")) return std::nullopt;
  const std::optional<std::size_t> rank = graph.value(slice.input(0)).rank();
  const Tensor* starts = graph.constant(slice.input(1));
  if (!rank || starts == nullptr) return std::nullopt;
  std::vector<Stride> strides(starts->size());
  for (std::size_t i = 0; i < strides.size(); ++i) strides[i].axis = static_cast<std::int64_t>(i);
  std::size_t input = 0;
  for (const auto field : {&Stride::start, &Stride::end, &Stride::axis, &Stride::step}) {
    if (slice.input(++input) == kNone) continue;
    const Tensor* given = graph.constant(slice.input(input));
    if (given == nullptr || given->size() != strides.size()) return std::nullopt;
    const Integers numbers = to_integers(*given);
    for (std::size_t i = 0; i < strides.size(); ++i) strides[i].*field = numbers[i];
  }
  for (Stride& stride : strides) stride.axis += stride.axis < 0 ? static_cast<std::int64_t>(*rank) : 0;
  return strides;
}

Integers moved_last(std::size_t rank, std::size_t first, std::size_t rest) {
  Integers axes(rank);
  std::iota(axes.begin(), axes.end(), 0);
  std::rotate(axes.begin() + static_cast<std::ptrdiff_t>(first), axes.begin() + static_cast<std::ptrdiff_t>(rest),
              axes.end());
  return axes;
}

Tensor take(const Tensor& tensor, std::size_t axis, std::span<const std::size_t> indices) {
  Shape shape = tensor.shape();
  const auto length = static_cast<std::size_t>(shape[axis]);
  const std::size_t blocks = element_count(std::span(shape).first(axis));
  const std::size_t run = tensor.bytes().size() / (blocks * length);
  shape[axis] = std::ssize(indices);
  Tensor taken = Tensor::allocate(tensor.type(), std::move(shape));
  std::byte* next = taken.writable_bytes().data();
  for (std::size_t block = 0; block < blocks; ++block) {
    for (const std::size_t index : indices) {
      std::memcpy(next, &tensor.bytes()[((block * length) + index) * run], run);
      next += run;
    }
  }
  return taken;
}

}  // namespace octile
