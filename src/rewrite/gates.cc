// Gates: the Mul of hard-swish, and that of squeeze-and-excitation.

#include <algorithm>

#include "graph/operators.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

ValueId other_operand(const Node& node, ValueId one) { return node.input(node.input(0) == one ? 1 : 0); }

/// x + x * gate passes over its large tensor twice, and x * (gate + 1) only once.
void merge_shortcut(Rewriting& model, NodeId id) {
  Graph& graph = model.graph;
  const Node& product = graph.node(id);
  const NodeId reader = graph.sole_reader(product.output());
  const Node* sum = model.changeable(reader, "Add");
  if (sum == nullptr) return;
  const ValueId input = other_operand(*sum, product.output()), gate = other_operand(product, input);
  if (other_operand(product, gate) != input || !is_one_for_each_channel(graph.value(gate))) return;
  const ValueId output = sum->output(), raised = model.value_of_line(graph.value(gate).name() + "_raised", gate, 1, 1);
  const std::vector<std::string> origins = model.remove(std::array{reader});
  model.add(origins[0], "Add", {gate, graph.add_constant(origins[0] + "_one", Tensor::scalar(1.0F))}, raised, origins);
  graph.set_input(id, product.input(0) == gate ? 0 : 1, raised);
  graph.set_output(id, 0, output);
}

void spell_out_hard_swish(Rewriting& model, NodeId id) {
  constexpr float kSlope = 1.0F / 6;
  const ValueId input = model.graph.node(id).input(0), output = model.graph.node(id).output();
  const std::vector<std::string> origins = model.remove(std::array{id});
  const ValueId gate = model.value_of_function(model.graph.value(output).name() + "_gate", input,
                                               [](float x) { return std::clamp((x * kSlope) + 0.5F, 0.0F, 1.0F); });
  model.add(origins[0] + "/HardSigmoid", "HardSigmoid", {input}, gate, origins, {{"alpha", kSlope}});
  model.add(origins[0], "Mul", {input, gate}, output, origins);
}

/// A Mul of a tensor with positions by one number for each channel.
bool is_channel_gate(const Graph& graph, const Node& node) {
  const auto is_small = [&](std::size_t input) { return is_one_for_each_channel(graph.value(node.input(input))); };
  return node.is("Mul") && channel_count(graph, node.input(0)) > 0 && channel_count(graph, node.input(1)) > 0 &&
         is_small(0) != is_small(1);
}

bool is_gating_hard_sigmoid(const Graph& graph, const Node& node) {
  const NodeId reader = graph.sole_reader(node.output());
  return node.is("HardSigmoid") && node.get("alpha", 0.2F) > 0 && node.get("beta", 0.5F) > 0 && reader != kNone &&
         graph.node(reader).is("Mul");
}

/// The Add of one number that is left between an activation and a padded convolution.
bool is_shift_before_convolution(const Graph& graph, const Node& node) {
  const auto& readers = graph.value(node.output()).uses();
  return node.is("Add") && graph.constant(node.input(1)) != nullptr && is_scalar_function(graph, node) &&
         !readers.empty() && std::ranges::all_of(readers, [&](Use use) { return graph.node(use.node).is("Conv"); });
}

}  // namespace

bool make_gates_integer(Rewriting& model) {
  Graph& graph = model.graph;
  for (const NodeId id : model.candidates()) {
    if (model.changeable(id, "HardSwish") != nullptr && channel_count(graph, graph.node(id).input(0)) > 0)
      spell_out_hard_swish(model, id);
    if (model.may_change(id) && is_channel_gate(graph, graph.node(id))) merge_shortcut(model, id);
  }
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    Node& node = graph.node(id);
    node.joins_integers = channel_count(graph, node.output()) > 0 &&
                          (is_channel_gate(graph, node) || is_gating_hard_sigmoid(graph, node) ||
                           is_shift_before_convolution(graph, node));
    changed |= node.joins_integers;
  }
  return changed;
}

}  // namespace octile::rewrites
