#include <algorithm>
#include <unordered_set>

#include "graph/convert.h"
#include "graph/spill.h"
#include "io/declarations.h"
#include "io/onnx.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

bool is_half(DataType type) { return type == DataType::float16 || type == DataType::bfloat16; }

bool holds_half(const Graph& graph, ValueId id) { return id != kNone && is_half(graph.value(id).type); }

Attributes cast_to(DataType type) { return {{"to", static_cast<std::int64_t>(type)}}; }

/// Whether the operator may exist, or mean the same, only for the types that it has now.
bool keeps_its_types(const Node& node) {
  return node.is("BitCast") || (!node.domain.empty() && node.domain != "com.microsoft");
}

bool mentions_half(const Graph& graph) {
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    if (holds_half(graph, id)) return true;
  }
  return std::ranges::any_of(live_nodes(graph), [&](NodeId id) {
    const Node& node = graph.node(id);
    const auto* held = node.find<Tensor>("value");
    return is_half(static_cast<DataType>(node.integer("to", 0))) || (held != nullptr && is_half(held->type()));
  });
}

/// Storing weights in 16 bits, or casting to and from them, is not computing in them.
bool computes_in_half(const Graph& graph) {
  return std::ranges::any_of(live_nodes(graph), [&](NodeId id) {
    const Node& node = graph.node(id);
    const bool only_moves = node.is("Identity") || node.is("Reshape") || node.is("Transpose");
    if (only_moves || node.is("Cast") || node.is("Constant") || keeps_its_types(node)) return false;
    return std::ranges::any_of(node.outputs(), [&](ValueId output) { return holds_half(graph, output); });
  });
}

/// No Cast could convert a sequence at the model's edge.
bool has_only_tensor_edges(const Graph& graph) {
  const auto is_tensor = [&](ValueId id) { return graph.value(id).type != DataType::undefined; };
  return std::ranges::all_of(graph.inputs(), is_tensor) && std::ranges::all_of(graph.outputs(), is_tensor);
}

/// A large model's wide weights wait in temporary files, like the weights of a float32 model in its own.
Tensor widened(const Graph& graph, const Tensor& tensor) {
  constexpr std::uint64_t kMostHeldBytes = 32'000'000;
  return (graph.facts.stored_bytes > kMostHeldBytes ? spilled_as : converted)(tensor, DataType::float32);
}

void widen_attributes(const Graph& graph, Node& node) {
  for (auto& [name, attribute] : node.attributes) {
    if (auto* tensor = std::get_if<Tensor>(&attribute); tensor != nullptr && is_half(tensor->type())) {
      *tensor = widened(graph, *tensor);
    }
    auto* number = std::get_if<std::int64_t>(&attribute);
    const bool names_type = name == "to" || name.ends_with("type") || name.ends_with("precision");
    if (number != nullptr && names_type && is_half(static_cast<DataType>(*number))) {
      *number = static_cast<std::int64_t>(DataType::float32);
    }
  }
}

class Widener {
 public:
  explicit Widener(Graph& graph) : graph_(graph) {
    edges_.insert(graph.inputs().begin(), graph.inputs().end());
    edges_.insert(graph.outputs().begin(), graph.outputs().end());
    for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) was_.push_back(graph.value(id).type);
  }

  void run() {
    const std::vector<NodeId> nodes = live_nodes(graph_);
    for (ValueId id = 0; id < std::ssize(was_); ++id) widen(id);
    for (const NodeId id : nodes) {
      if (keeps_its_types(graph_.node(id))) {
        surround_with_casts(id);
      } else {
        widen_attributes(graph_, graph_.node(id));
      }
    }
    for (const ValueId id : graph_.inputs()) restore_edge(id);
    for (const ValueId id : graph_.outputs()) restore_edge(id);
    redirect_body_outputs();
  }

 private:
  bool was_half(ValueId id) const { return id != kNone && id < std::ssize(was_) && is_half(was_[id]); }

  void widen(ValueId id) {
    Value& value = graph_.value(id);
    if (!edges_.contains(id) && (was_half(id) || value.type == DataType::undefined)) {
      value.declaration = without_type(value.declaration);
    }
    if (!was_half(id)) return;
    value.type = DataType::float32;
    if (value.is_constant()) value.constant = widened(graph_, value.constant);
  }

  void surround_with_casts(NodeId id) {
    const Node& node = graph_.node(id);
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
      const ValueId wide = node.input(i);
      if (!was_half(wide)) continue;
      graph_.set_input(
          id, i, graph_.add_op(node.block(), node.name() + "/Cast", "Cast", {wide}, was_[wide], cast_to(was_[wide])));
    }
    for (const ValueId wide : std::vector(node.outputs())) {
      if (!was_half(wide)) continue;
      const ValueId narrow = graph_.detach_producer(wide, graph_.value(wide).name() + "_half");
      graph_.value(narrow).type = was_[wide];
      graph_.add_node(node.block(), node.name() + "/Cast", "Cast", {narrow}, {wide}, cast_to(DataType::float32));
    }
  }

  /// Gives an input or output of the model its type back. All nodes use a float32 twin of it.
  void restore_edge(ValueId id) {
    Value& edge = graph_.value(id);
    if (!was_half(id) || edge.type == was_[id]) return;
    const std::string name = edge.name() + "_float32";
    const ValueId wide = edge.producer() != kNone ? graph_.detach_producer(id, name) : graph_.add_value_like(id, name);
    graph_.replace_uses(id, wide);
    twins_[id] = wide;
    edge.type = was_[id];
    if (edge.is_constant()) edge.constant = converted(edge.constant, edge.type);
    const bool incoming = graph_.value(wide).producer() == kNone;
    const ValueId from = incoming ? id : wide;
    const ValueId to = incoming ? wide : id;
    graph_.add_node(kMainBlock, edge.name() + "/Cast", "Cast", {from}, {to}, cast_to(graph_.value(to).type));
  }

  void redirect_body_outputs() {
    for (BlockId body = kMainBlock + 1; body < static_cast<BlockId>(graph_.block_limit()); ++body) {
      std::vector<ValueId> outputs = graph_.block(body).outputs();
      for (ValueId& output : outputs) {
        if (const auto twin = twins_.find(output); twin != twins_.end()) output = twin->second;
      }
      graph_.set_outputs(body, std::move(outputs));
    }
  }

  Graph& graph_;
  std::vector<DataType> was_;          // by value
  std::unordered_set<ValueId> edges_;  // the model's inputs and outputs
  std::unordered_map<ValueId, ValueId> twins_;
};

}  // namespace

HalfFloats widen_half_floats(Graph& graph) {
  if (!mentions_half(graph)) return {};
  infer_shapes(graph);
  if (!computes_in_half(graph) || !has_only_tensor_edges(graph)) return {};
  HalfFloats halves{.type = DataType::float16};
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    const auto touches = [&](DataType type) {
      const auto has_it = [&](ValueId value) { return value != kNone && graph.value(value).type == type; };
      return std::ranges::any_of(node.inputs(), has_it) || std::ranges::any_of(node.outputs(), has_it);
    };
    if (touches(DataType::bfloat16)) halves.type = DataType::bfloat16;
    if (touches(DataType::float32) && !touches(DataType::float16)) halves.float32_nodes.insert(node.name());
  }
  Widener(graph).run();
  return halves;
}

}  // namespace octile
