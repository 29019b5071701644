// A mask hides a token by giving its score float32's lowest number. In float16 that is infinite, and zero times it is
// NaN. Adding a far smaller number hides the token just as well.

#include <algorithm>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

// BERT's own, and a few masks can be added up within float16.
constexpr float kHidden = -1e4F;

/// The nodes between each Softmax and the layers or inputs before it.
std::vector<NodeId> nodes_before_softmax(const Rewriting& model) {
  const Graph& graph = model.graph;
  std::vector<NodeId> nodes = model.candidates();
  std::erase_if(nodes, [&](NodeId id) { return !graph.node(id).is("Softmax"); });
  std::vector<bool> seen(graph.node_limit());
  for (std::size_t next = 0; next < nodes.size(); ++next) {
    for (const ValueId input : graph.node(nodes[next]).inputs()) {
      const NodeId maker = input != kNone ? graph.value(input).producer() : kNone;
      if (!model.may_change(maker) || seen[maker] || counts_as_layer(graph, graph.node(maker))) continue;
      seen[maker] = true;
      nodes.push_back(maker);
    }
  }
  return nodes;
}

std::vector<float> floats_in(const Graph& graph, ValueId id) {
  const Tensor* constant = graph.constant(id);
  return constant != nullptr && constant->type() == DataType::float32 ? to_floats(*constant) : std::vector<float>();
}

bool limit_constants(Graph& graph, NodeId id) {
  bool changed = false;
  for (std::size_t slot = 0; slot < graph.node(id).inputs().size(); ++slot) {
    const ValueId input = graph.node(id).input(slot);
    std::vector<float> values = floats_in(graph, input);
    if (std::ranges::none_of(values, [](float value) { return value < kHidden; })) continue;
    for (float& value : values) value = std::max(value, kHidden);
    replace_constant(graph, id, slot, Tensor::of(graph.constant(input)->shape(), values));
    changed = true;
  }
  return changed;
}

/// The oldest HTP has no Where in float16. One whose result is compared stays, since a sum only comes close to it.
bool choose_by_adding(Rewriting& model, NodeId id) {
  Graph& graph = model.graph;
  const Node where = graph.node(id);
  const auto hides = [&](int slot) { return floats_in(graph, where.input(slot)) == std::vector{kHidden}; };
  const auto compares = [&](Use use) { return graph.value(graph.node(use.node).output()).type == DataType::boolean; };
  if (!where.is("Where") || hides(1) == hides(2) || std::ranges::any_of(graph.value(where.output()).uses(), compares))
    return false;
  const std::vector<std::string> origins = model.remove(std::array{id});
  const auto add = [&](const char* op, const std::vector<ValueId>& inputs, DataType type, Attributes attributes = {}) {
    const ValueId result = graph.add_value_like(where.input(0), where.name() + "/" + op + "_output");
    graph.value(result).type = type;
    model.add(where.name() + "/" + op, op, inputs, result, origins, std::move(attributes));
    return result;
  };
  const ValueId hidden = hides(1) ? where.input(0) : add("Not", {where.input(0)}, DataType::boolean);
  const ValueId ones = add("Cast", {hidden}, DataType::float32, {{"to", static_cast<std::int64_t>(DataType::float32)}});
  const ValueId mask = add("Mul", {ones, where.input(hides(1) ? 1 : 2)}, DataType::float32);
  model.add(where.name(), "Add", {where.input(hides(1) ? 2 : 1), mask}, where.output(), origins);
  return true;
}

}  // namespace

bool limit_masks(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : nodes_before_softmax(model)) {
    changed |= limit_constants(model.graph, id);
    changed |= choose_by_adding(model, id);
  }
  return changed;
}

}  // namespace octile::rewrites
