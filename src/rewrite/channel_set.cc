#include "rewrite/channel_set.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "graph/convert.h"
#include "prepare/edits.h"

namespace octile {
namespace {

/// Whether the node is a convolution in which each output channel depends on every input channel.
bool mixes_channels(const Rewriting& model, NodeId id) {
  const Node& node = model.graph.node(id);
  const std::optional<Layer> layer = model.may_change(id) ? layer_of(model.graph, id) : std::nullopt;
  return layer && layer->is_convolution() && layer->groups == 1 &&
         (node.input(2) == kNone || model.graph.constant(node.input(2)) != nullptr);
}

/// The axis of an operand that broadcasting lines up with the channels of a result of that rank, if it has one.
std::optional<std::size_t> broadcast_axis(std::size_t operand_rank, std::size_t rank) {
  return operand_rank + 1 >= rank ? std::optional(operand_rank + 1 - rank) : std::nullopt;
}

/// Whether an operand of an element-wise node is the same for all channels.
bool ignores_channels(const Value& operand, std::size_t rank) {
  if (!operand.shape) return false;
  const std::optional<std::size_t> axis = broadcast_axis(operand.shape->size(), rank);
  return !axis || (*operand.shape)[*axis].size == 1;
}

bool is_broadcasting(const Node& node) {
  return std::ranges::any_of(std::array{"Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Sum", "PRelu"},
                             [&](const char* op) { return node.is(op); });
}

/// The inputs whose channels go straight to the output's. Empty unless the node treats each channel by itself.
std::vector<int> carried_inputs(const Rewriting& model, NodeId id) {
  const Graph& graph = model.graph;
  const Node& node = graph.node(id);
  const std::size_t channels = channel_count(graph, node.output());
  if (!model.may_change(id) || channels == 0 || node.outputs().size() > 1) return {};
  const std::size_t rank = graph.value(node.output()).rank().value_or(0);
  const auto is_alike = [&](ValueId value) {
    return channel_count(graph, value) == channels && graph.value(value).rank() == rank;
  };
  if (is_broadcasting(node)) {
    std::vector<int> carried;
    for (int index = 0; index < std::ssize(node.inputs()); ++index) {
      const Value& operand = graph.value(node.input(index));
      if (is_alike(node.input(index))) {
        carried.push_back(index);
      } else if (!operand.is_constant() && !ignores_channels(operand, rank)) {
        return {};
      }
    }
    return carried;
  }
  const auto has_constants = [&] {
    return std::all_of(node.inputs().begin() + 1, node.inputs().end(),
                       [&](ValueId input) { return input == kNone || graph.constant(input) != nullptr; });
  };
  if (!is_alike(node.input(0)) || !has_constants()) return {};
  const std::optional<Layer> layer = model.convolution(id);
  const bool pools = node.domain.empty() && (node.op.ends_with("MaxPool") || node.op.ends_with("AveragePool"));
  const bool resizes = node.is("Resize") && !node.attributes.contains("axes") &&
                       !node.get<std::string>("coordinate_transformation_mode").starts_with("tf_crop");
  const bool carries = pools || resizes || (layer && layer->is_depthwise()) || is_scalar_function(graph, node) ||
                       node.is("Identity") || node.is("BatchNormalization") || node.is("InstanceNormalization");
  return carries ? std::vector{0} : std::vector<int>();
}

class Flood {
 public:
  Flood(const Rewriting& model, ValueId start) : model_(model), set_{.channels = channel_count(model.graph, start)} {
    join(start);
  }

  ChannelSet run() && {
    for (std::size_t next = 0; next < set_.values.size(); ++next) visit(set_.values[next]);
    return std::move(set_);
  }

 private:
  void join(ValueId id) {
    if (values_.insert(id).second) set_.values.push_back(id);
  }

  void cross(NodeId id, const std::vector<int>& carried) {
    if (!crossed_.insert(id).second) return;
    set_.inner.push_back(id);
    join(model_.graph.node(id).output());
    for (const int index : carried) join(model_.graph.node(id).input(index));
  }

  void visit(ValueId id) {
    const Value& value = model_.graph.value(id);
    set_.has_output = set_.has_output || value.is_output();
    const NodeId maker = value.producer();
    if (const std::vector<int> carried = maker == kNone ? std::vector<int>() : carried_inputs(model_, maker);
        !carried.empty()) {
      cross(maker, carried);
    } else if (maker != kNone && mixes_channels(model_, maker)) {
      set_.writers.push_back(maker);
    } else {
      set_.entries.push_back(id);
    }
    for (const Use use : value.uses()) {
      if (const std::vector<int> carried = carried_inputs(model_, use.node);
          std::ranges::count(carried, use.input) > 0) {
        cross(use.node, carried);
      } else if (use.input == 0 && mixes_channels(model_, use.node)) {
        set_.readers.push_back(use.node);
      } else {
        set_.exits.push_back(use);
      }
    }
  }

  const Rewriting& model_;
  ChannelSet set_;
  std::set<ValueId> values_;
  std::set<NodeId> crossed_;
};

void reorder_constant(Graph& graph, NodeId id, std::size_t input, std::size_t axis, const ChannelOrder& order) {
  if (const Tensor* constant = graph.constant(graph.node(id).input(input)))
    replace_constant(graph, id, input, take(*constant, axis, order.from));
}

void reorder_columns(Graph& graph, NodeId id, const ChannelOrder& order) {
  const std::size_t axis = graph.node(id).is("Conv") ? 1 : 0;
  Tensor weight = take(*graph.constant(graph.node(id).input(1)), axis, order.from);
  const std::size_t run = element_count(std::span(weight.shape()).subspan(axis + 1));
  const std::span<float> values = weight.writable<float>();
  for (std::size_t column = 0; column < values.size() / run; ++column) {
    if (order.filler[column % order.from.size()]) std::ranges::fill(values.subspan(column * run, run), 0.0F);
  }
  replace_constant(graph, id, 1, std::move(weight));
}

void reorder_inner_constants(Graph& graph, NodeId id, const ChannelOrder& order) {
  Node& node = graph.node(id);
  const std::size_t rank = graph.value(node.output()).rank().value_or(0);
  if (node.is("Conv")) node.attributes["group"] = std::int64_t{std::ssize(order.from)};
  const Tensor* sizes = node.is("Resize") ? graph.constant(node.input(3)) : nullptr;
  if (sizes != nullptr && sizes->size() == rank) {
    Integers changed = to_integers(*sizes);
    changed[1] = std::ssize(order.from);
    replace_constant(graph, id, 3, Tensor::of(sizes->shape(), changed));
  }
  for (std::size_t input = 0; input < node.inputs().size(); ++input) {
    const Tensor* constant = graph.constant(node.input(input));
    if (constant == nullptr) continue;
    if (is_broadcasting(node)) {
      const std::optional<std::size_t> axis = broadcast_axis(constant->shape().size(), rank);
      if (axis && constant->shape()[*axis] > 1) reorder_constant(graph, id, input, *axis, order);
    } else if (node.is("Conv") || node.op.ends_with("Normalization")) {
      reorder_constant(graph, id, input, 0, order);
    }
  }
}

}  // namespace

ChannelSet channel_set(const Rewriting& model, ValueId start) { return Flood(model, start).run(); }

ChannelOrder ChannelOrder::unchanged(std::size_t channels) {
  ChannelOrder order{std::vector<std::size_t>(channels), std::vector<bool>(channels)};
  std::iota(order.from.begin(), order.from.end(), 0);
  return order;
}

bool ChannelOrder::is_unchanged() const { return from == unchanged(from.size()).from; }

void ChannelOrder::pad_to(std::size_t step) {
  for (std::size_t copied = 0; from.size() % step != 0; ++copied) {
    from.push_back(from[copied]);
    filler.push_back(true);
  }
}

std::map<ValueId, ValueId> reorder(Rewriting& model, const ChannelSet& set, const ChannelOrder& order,
                                   std::string_view suffix) {
  Graph& graph = model.graph;
  std::map<ValueId, ValueId> moved;
  for (const ValueId old : set.values) {
    std::vector<ChannelSource> channels;
    for (const std::size_t from : order.from) channels.push_back({old, from});
    moved[old] = model.value_of_channels(graph.value(old).name() + std::string(suffix), std::move(channels));
  }
  for (const NodeId id : set.writers) {
    reorder_constant(graph, id, 1, graph.node(id).is("Conv") ? 0 : 1, order);
    reorder_constant(graph, id, 2, 0, order);
    graph.set_output(id, 0, moved.at(graph.node(id).output()));
  }
  for (const NodeId id : set.readers) {
    reorder_columns(graph, id, order);
    graph.set_input(id, 0, moved.at(graph.node(id).input(0)));
  }
  for (const NodeId id : set.inner) reorder_inner_constants(graph, id, order);
  model.move_nodes(set.inner, moved);
  return moved;
}

}  // namespace octile
