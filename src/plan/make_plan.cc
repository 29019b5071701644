#include <limits>
#include <map>

#include "graph/convert.h"
#include "graph/operators.h"
#include "kernels/quantize.h"
#include "plan/draft.h"
#include "plan/scales.h"

namespace octile {
namespace {

class PlanMaker {
 public:
  PlanMaker(const Draft& draft, const Placement& placement, const Target& target)
      : draft_(draft),
        graph_(draft.graph),
        placement_(placement),
        target_(target),
        input_scales_(graph_.node_limit()) {}

  Plan make() && {
    plan_.target = target_.name;
    plan_.ranges = draft_.ranges;
    plan_.equalisation = draft_.equalisation;
    add_activations();
    for (const NodeId id : placement_.order) {
      add_decision(id);
      const Choice& choice = placement_.nodes[id];
      if (const std::optional<int> input = weight_input(graph_, id, choice)) {
        add_weights(id, *input);
      } else if (choice.takes_quantizers() && placement_.hosts[id] == kNone) {
        add_constant_operands(id);
      }
    }
    return std::move(plan_);
  }

 private:
  void add_site(Site site, std::size_t quantizer) {
    site.quantizer = quantizer;
    plan_.quantizers[quantizer].sites.push_back(plan_.sites.size());
    plan_.sites.push_back(std::move(site));
  }

  void add_lone_site(Site site, Quantizer quantizer) {
    plan_.quantizers.push_back(std::move(quantizer));
    add_site(std::move(site), plan_.quantizers.size() - 1);
  }

  void add_activations() {
    for (const Group& group : placement_.groups) {
      Quantizer& quantizer = plan_.quantizers.emplace_back(group_quantizer(draft_, target_, placement_, group));
      for (const NodeId id : group.shared_by) quantizer.shared_by.push_back(graph_.node(id).name());
    }
    for (const PlacedSite& placed : placement_.sites) {
      const Value& value = graph_.value(placed.value);
      const Quantizer& quantizer = plan_.quantizers[placed.group];
      Site site{.value = value.name(), .feeds_output = placed.produced && value.is_output()};
      for (const Use use : placed.readers) {
        site.readers.push_back({graph_.node(use.node).name(), use.input});
        if (use.input == 0) input_scales_[use.node] = quantizer.dynamic ? 0 : quantizer.scales[0];
      }
      add_site(std::move(site), placed.group);
    }
  }

  void add_decision(NodeId id) {
    const Node& node = graph_.node(id);
    const Choice& choice = placement_.nodes[id];
    const auto name = [&](ValueId value) { return value == kNone ? std::string() : graph_.value(value).name(); };
    plan_.decisions.push_back({node.name(), node.op, counts_as_layer(graph_, node), choice.precision, choice.cause,
                               choice.reason, name(node.output()), name(placement_.exits[id])});
  }

  void add_weights(NodeId id, int input) {
    const Node& node = graph_.node(id);
    const Quantizer quantizer = weight_quantizer(draft_, target_, id, placement_.nodes[id], input_scales_[id]);
    const auto found = draft_.corrections.find(id);
    const Correction* correction =
        found != draft_.corrections.end() && found->second.scales == quantizer.scales ? &found->second : nullptr;
    if (correction != nullptr && !correction->bias_shifts.empty())
      plan_.bias_shifts[node.name()] = correction->bias_shifts;

    // ONNX Runtime may repack the weight of a product, and then refuses the model unless it lies in the same body.
    const BlockId home = node.is("MatMul") || node.is("Gemm") ? node.block() : kMainBlock;
    const auto [earlier, first] =
        weight_sites_.try_emplace({node.input(input), home, quantizer.axis, quantizer.scales}, plan_.sites.size());
    if (first) {
      add_lone_site({.value = graph_.value(node.input(input)).name(),
                     .codes = correction != nullptr ? correction->codes : Tensor()},
                    quantizer);
    }
    plan_.sites[earlier->second].readers.push_back({node.name(), input});
    if (input == 1) add_bias(id, quantizer);
  }

  void add_bias(NodeId id, const Quantizer& weights) {
    const Node& node = graph_.node(id);
    const bool has_bias = node.input(2) != kNone || plan_.bias_shifts.contains(node.name());
    if (!has_bias || node.is("MatMul") || !target_.integer_bias || placement_.nodes[id].precision < Precision::int8)
      return;
    Quantizer quantizer = weights;
    quantizer.kind = QuantizerKind::bias;
    quantizer.type = DataType::int32;
    quantizer.axis = 0;
    quantizer.highest = std::numeric_limits<std::int32_t>::max();
    quantizer.lowest = -quantizer.highest;
    for (float& scale : quantizer.scales)
      scale = std::max(scale * input_scales_[id], std::numeric_limits<float>::min());
    add_lone_site(
        {node.input(2) != kNone ? graph_.value(node.input(2)).name() : node.name() + "_bias", {{node.name(), 2}}},
        std::move(quantizer));
  }

  /// A constant that an integer operator reads is stored in the activations' format.
  void add_constant_operands(NodeId id) {
    const Node& node = graph_.node(id);
    for (const int input : data_inputs(node)) {
      const Tensor* constant = graph_.constant(node.input(input));
      if (constant == nullptr) continue;
      const auto found = extremes_of(to_floats(*constant));
      Quantizer quantizer = activation_quantizer(target_, placement_.nodes[id].precision, {found.low, found.high});
      quantizer.kind = QuantizerKind::weight;
      add_lone_site({graph_.value(node.input(input)).name(), {{node.name(), input}}}, std::move(quantizer));
    }
  }

  const Draft& draft_;
  const Graph& graph_;
  const Placement& placement_;
  const Target& target_;
  std::vector<float> input_scales_;  // by node
  std::map<std::tuple<ValueId, BlockId, int, std::vector<float>>, std::size_t>
      weight_sites_;  // a shared weight is stored once
  Plan plan_;
};

}  // namespace

Plan make_plan(const Draft& draft, const Placement& placement, const Target& target) {
  return PlanMaker(draft, placement, target).make();
}

}  // namespace octile
