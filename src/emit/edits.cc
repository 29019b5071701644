#include <algorithm>

#include "emit/emit.h"
#include "emit/lookup.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/operators.h"

namespace octile {
namespace {

/// Gives the reader new contents for its constant, in place unless others read that too.
void replace_constant(Graph& graph, const Reader& reader, Tensor tensor) {
  const ValueId old = value_read(graph, reader);
  if (graph.sole_reader(old) != kNone) return graph.set_constant(old, std::move(tensor));
  redirect(graph, reader, graph.add_constant(graph.value(old).name(), std::move(tensor)));
}

Tensor edited(const Tensor& tensor, const ChannelEdit& edit) {
  const Shape& shape = tensor.shape();
  const auto axis = static_cast<std::size_t>(edit.axis < 0 ? edit.axis + std::ssize(shape) : edit.axis);
  if (axis >= shape.size() || edit.factors.empty() ||
      edit.factors.size() % static_cast<std::size_t>(shape[axis]) != 0 ||
      (!edit.offsets.empty() && edit.offsets.size() != edit.factors.size())) {
    fail_input("the plan's equalisation does not fit the weights of '{}'", edit.readers.front().node);
  }
  const auto channels = static_cast<std::size_t>(shape[axis]);
  const std::size_t inner = element_count(std::span(shape).subspan(axis + 1));
  const std::size_t outer = tensor.size() / (channels * inner);
  const std::size_t groups = edit.factors.size() / channels;
  Tensor result = Tensor::copy_of(DataType::float32, shape, tensor.bytes());
  release_mapped(tensor);
  float* at = result.writable<float>().data();
  for (std::size_t row = 0; row < outer; ++row) {
    const std::size_t first = row * groups / outer * channels;
    for (std::size_t channel = first; channel < first + channels; ++channel) {
      const float factor = edit.factors[channel];
      const float offset = edit.offsets.empty() ? 0 : edit.offsets[channel];
      for (const float* end = at + inner; at != end; ++at) *at = *at * factor + offset;
    }
  }
  return result;
}

/// A constant that broadcasts along `axis`, which is negative.
ValueId add_channel_constant(Graph& graph, const std::string& name, const std::vector<float>& values, int axis) {
  Shape shape(static_cast<std::size_t>(-axis), 1);
  shape[0] = std::ssize(values);
  return graph.add_constant(name, Tensor::of(shape, values));
}

void insert_edit(Graph& graph, const ChannelEdit& edit) {
  if (edit.axis >= 0)
    fail_input("the plan's equalisation before '{}' needs a negative axis", edit.readers.front().node);
  ValueId value = value_read(graph, edit.readers.front());
  const std::string name = graph.value(value).name();
  const BlockId block = graph.node(node_named(graph, edit.readers.front().node)).block();
  const auto append = [&](const char* op, const std::string& what, const std::vector<float>& operand) {
    const ValueId result = graph.add_value_like(value, name + what);
    graph.add_node(block, name + what, op,
                   {value, add_channel_constant(graph, name + what + "_by", operand, edit.axis)}, {result});
    value = result;
  };
  append("Mul", "_equalised", edit.factors);
  if (!edit.offsets.empty()) append("Add", "_centred", edit.offsets);
  for (const Reader& reader : edit.readers) redirect(graph, reader, value);
}

void shift_bias(Graph& graph, NodeId id, const std::vector<float>& shifts) {
  const Node& node = graph.node(id);
  const std::optional<Layer> layer = layer_of(graph, id);
  if (!layer || layer->outputs != shifts.size()) fail_input("the plan's bias shifts do not fit '{}'", node.name());
  const Use bias = node.is("MatMul") ? bias_after(graph, node) : node.input(2) != kNone ? Use{id, 2} : Use{};
  if (bias.node != kNone) {
    const Reader reader{graph.node(bias.node).name(), bias.input};
    const ChannelEdit edit{{reader}, -1, std::vector<float>(shifts.size(), 1), shifts};
    return replace_constant(graph, reader, edited(graph.value(value_read(graph, reader)).constant, edit));
  }
  const ValueId added = add_channel_constant(graph, node.name() + "_bias", shifts, -1);
  if (!node.is("MatMul")) return graph.set_input(id, 2, added);
  const ValueId sum = node.output();
  graph.add_node(node.block(), node.name() + "_bias", "Add",
                 {graph.detach_producer(sum, node.name() + "_product"), added}, {sum});
}

}  // namespace

void apply_channel_edits(Graph& graph, std::span<const ChannelEdit> edits) {
  for (const ChannelEdit& edit : edits) {
    if (edit.readers.empty()) fail_input("an equalisation step of the plan has no readers");
    if (const Tensor* constant = graph.constant(value_read(graph, edit.readers.front()))) {
      const Tensor result = edited(*constant, edit);
      for (const Reader& reader : edit.readers) replace_constant(graph, reader, result);
    } else {
      insert_edit(graph, edit);
    }
  }
}

void shift_biases(Graph& graph, const Plan& plan) {
  for (const auto& [node, shifts] : plan.bias_shifts) shift_bias(graph, node_named(graph, node), shifts);
}

}  // namespace octile
