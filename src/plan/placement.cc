#include "plan/placement.h"

#include <algorithm>
#include <ranges>

#include "base/fail.h"
#include "graph/elementwise.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "plan/sites.h"

namespace octile {
namespace {

class Placer {
 public:
  Placer(const Graph& graph, const Target& target, const Choices& choices)
      : graph_(graph),
        target_(target),
        choices_(choices),
        available_(graph.value_limit(), Precision::floating),
        tails_(graph.node_limit()) {
    placement_.order = ordered_nodes(graph);
    placement_.nodes.resize(graph.node_limit());
    placement_.hosts.resize(graph.node_limit(), kNone);
    placement_.exits.resize(graph.node_limit(), kNone);
  }

  Placement run() && {
    for (const NodeId id : placement_.order) {
      placement_.exits[id] = graph_.node(id).output();
      if (is_fixed_layer(id)) offer(graph_.node(id).input(0), choice_of(id)->precision);
      if (is_fixed_layer(id)) usual_ = std::min(usual_, choice_of(id)->precision);
    }
    for (const NodeId id : placement_.order) {
      if (placement_.hosts[id] == kNone) decide(id);
    }
    if (!target_.fully_integer) {
      for (const NodeId id : std::views::reverse(placement_.order)) drop_if_unwanted(id);
    }
    add_sites(graph_, target_, placement_);
    return std::move(placement_);
  }

 private:
  const Choice* choice_of(NodeId id) const {
    return static_cast<std::size_t>(id) < choices_.size() && choices_[id] ? &*choices_[id] : nullptr;
  }

  bool is_fixed_layer(NodeId id) const {
    const Choice* choice = choice_of(id);
    return choice != nullptr && choice->takes_quantizers() && choice->precision != Precision::dynamic &&
           target_.rule_for(graph_.node(id))->role == OperatorRule::Role::layer;
  }

  void offer(ValueId value, Precision precision) { available_[value] = std::max(available_[value], precision); }

  void decide(NodeId id) {
    const Node& node = graph_.node(id);
    Choice& decided = placement_.nodes[id];
    const Choice* chosen = choice_of(id);
    decided =
        chosen != nullptr && (!is_integer(chosen->precision) || computes_on_floats(node) || is_recurrent_cell(node))
            ? *chosen
            : follow_inputs(node);
    if (!decided.takes_quantizers() || decided.precision == Precision::dynamic) return;
    const OperatorRule& rule = *target_.rule_for(node);
    if (rule.ending == Ending::floating) return;
    if (rule.role != OperatorRule::Role::pass) fuse_tail(id);
    offer(placement_.exits[id], decided.precision);
    for (const ValueId output : node.outputs() | std::views::drop(1)) {
      if (output != kNone) offer(output, decided.precision);
    }
  }

  bool computes_on_floats(const Node& node) const {
    return node.output() != kNone && graph_.value(node.output()).type == DataType::float32;
  }

  /// Whether the operand is so small that quantizing it for this node costs nothing.
  bool is_minor_operand(const Node& node, ValueId input) const {
    const Value& operand = graph_.value(input);
    return node.joins_integers && (operand.is_constant() || (node.is("Mul") && is_one_for_each_channel(operand)));
  }

  Choice follow_inputs(const Node& node) const {
    const OperatorRule* rule = target_.rule_for(node);
    if (node.op == "QuantizeLinear" || node.op == "DequantizeLinear") {
      return {Precision::floating, Cause::inherited, "the model came with this quantizer"};
    }
    if (!computes_on_floats(node)) return {Precision::floating, Cause::not_float, "it does not compute float32 values"};
    const bool blends = rule != nullptr && rule->role == OperatorRule::Role::pass && !only_moves_values(graph_, node);
    const bool dilated = node.is("AveragePool") && std::ranges::any_of(node.get<std::vector<std::int64_t>>("dilations"),
                                                                       [](std::int64_t step) { return step != 1; });
    if (rule == nullptr || (dilated && !target_.fully_integer) ||
        (blends && !(target_.fully_integer && node.is("Resize")))) {
      return {Precision::floating, Cause::unsupported,
              text("{} has no integer kernel for this {}", target_.name, node.op)};
    }
    std::size_t quantized = 0, floating = 0, constants = 0;
    Precision precision = Precision::floating;
    for (const int index : data_inputs(node)) {
      const ValueId input = node.input(index);
      if (is_minor_operand(node, input)) continue;
      const Precision offered = graph_.block_of(input) == node.block() ? available_[input] : Precision::floating;
      ++(graph_.value(input).is_constant() ? constants : offered != Precision::floating ? quantized : floating);
      precision = std::max(precision, offered);
    }
    if (target_.fully_integer && quantized + floating > 0) {
      return {quantized > 0 ? precision : std::min(usual_, widest()), Cause::quantized, "an integer kernel"};
    }
    // A Concat copies, so quantizing a float input before it is no worse than after it.
    if (quantized == 0 || constants > 0 || (floating > 0 && !node.is("Concat"))) {
      return {Precision::floating, Cause::isolated, "an input is float, and quantizing it just for this would not pay"};
    }
    return {precision, Cause::quantized, "it lies between integer layers"};
  }

  Precision widest() const {
    return target_.activations.wide_type == DataType::undefined ? Precision::int8 : Precision::int16;
  }

  void fuse_tail(NodeId host) {
    const bool takes_bias = target_.rule_for(graph_.node(host))->takes_bias;
    const NodeId bias = takes_bias ? bias_after(graph_, graph_.node(host)).node : kNone;
    const auto fuses = [&](const Node& node) {
      if (bias != kNone && &node == &graph_.node(bias)) return true;
      if (!node.domain.empty() || node.frozen || !target_.fused.contains(node.op)) return false;
      const Choice* chosen = choice_of(graph_.value(node.output()).producer());
      if (chosen != nullptr && chosen->cause == Cause::structure) return false;
      if (!target_.absorbs_clips) return true;
      const std::optional<Range> bounds = clip_bounds(graph_, node);
      return bounds && bounds->low <= 0 && bounds->high > 0;
    };
    Chain tail = chain_after(graph_, graph_.node(host).output(), fuses);
    for (const NodeId id : tail.nodes) {
      placement_.hosts[id] = host;
      placement_.exits[id] = tail.end;
      placement_.nodes[id] = {placement_.nodes[host].precision, Cause::quantized,
                              "fused into the integer node before it"};
    }
    placement_.exits[host] = tail.end;
    tails_[host] = std::move(tail.nodes);
  }

  bool has_integer_reader(ValueId value) const {
    return value != kNone && std::ranges::any_of(graph_.value(value).uses(), [&](Use use) {
             const Choice& reader = placement_.nodes[use.node];
             return reader.takes_quantizers() && reader.precision != Precision::dynamic &&
                    placement_.hosts[use.node] == kNone;
           });
  }

  void drop_if_unwanted(NodeId id) {
    const Node& node = graph_.node(id);
    if (!placement_.nodes[id].takes_quantizers() || placement_.hosts[id] != kNone || choice_of(id) != nullptr) return;
    if (target_.rule_for(node)->anchor || has_integer_reader(placement_.exits[id]) ||
        std::ranges::any_of(node.outputs(), [&](ValueId output) { return has_integer_reader(output); })) {
      return;
    }
    tails_[id].push_back(id);
    for (const NodeId dropped : tails_[id]) {
      placement_.nodes[dropped] = {Precision::floating, Cause::isolated, "no integer layer follows it"};
      placement_.hosts[dropped] = kNone;
      placement_.exits[dropped] = graph_.node(dropped).output();
    }
  }

  const Graph& graph_;
  const Target& target_;
  const Choices& choices_;
  std::vector<Precision> available_;  // by value: at what precision it is quantized anyway
  std::vector<std::vector<NodeId>> tails_;
  Precision usual_ = Precision::int16;  // the narrowest among the layers
  Placement placement_;
};

}  // namespace

Placement place(const Graph& graph, const Target& target, const Choices& choices) {
  return Placer(graph, target, choices).run();
}

std::vector<NodeId> nodes_needing(const Graph& graph, const Target& target, const Placement& placement,
                                  const Group& group) {
  std::vector<NodeId> nodes;
  for (const std::size_t index : group.sites) {
    const PlacedSite& site = placement.sites[index];
    const NodeId writer = placement.writer_of(graph.value(site.value));
    if (site.produced && target.rule_for(graph.node(writer))->ending == Ending::integer) nodes.push_back(writer);
    for (const Use use : site.readers) {
      if (placement.nodes[use.node].takes_quantizers() && placement.hosts[use.node] == kNone) nodes.push_back(use.node);
    }
  }
  return nodes;
}

}  // namespace octile
