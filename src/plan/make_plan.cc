#include <limits>
#include <map>
#include <set>

#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "kernels/quantize.h"
#include "plan/draft.h"
#include "plan/float_weights.h"
#include "plan/scales.h"

namespace octile {
namespace {

class PlanMaker {
 public:
  PlanMaker(Draft& draft, const Target& target)
      : draft_(draft),
        graph_(draft.graph),
        placement_(spare_unmeasured(draft, target)),
        target_(target),
        input_scales_(graph_.node_limit()) {}

  Plan make() && {
    plan_.target = target_.name;
    plan_.decisions = decisions_of(graph_, placement_);
    std::erase_if(plan_.decisions,
                  [added = scaled_for_weights()](const Decision& each) { return added.contains(each.writes); });
    plan_.equalisation = std::move(draft_.equalisation);
    add_activations();
    for (Weight& weight : draft_.weights) {
      if (!draft_.is_quantized(weight)) continue;
      weight.format ? add_stored_weight(weight) : add_kernel_weight(weight);
    }
    for (const NodeId id : placement_.order) {
      if (draft_.weight_of(id) == nullptr && placement_.nodes[id].takes_quantizers() && placement_.hosts[id] == kNone)
        add_constant_operands(id);
    }
    add_float_weights();
    plan_.float_type = draft_.float_type;
    plan_.float32_nodes = std::move(draft_.float32_nodes);
    plan_.ranges = std::move(draft_.ranges);
    return std::move(plan_);
  }

 private:
  /// The outputs of the Muls that AWQ added. They belong to the weights after them, and have no decision of their own.
  std::set<std::string> scaled_for_weights() const {
    std::set<std::string> added;
    for (const ChannelEdit& edit : draft_.equalisation) {
      const Reader& reader = edit.readers.front();
      const Value& value = graph_.value(graph_.node(graph_.find_node(reader.node)).input(reader.input));
      if (!value.is_constant() && !draft_.equalised.contains(value.name())) added.insert(value.name());
    }
    return added;
  }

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

  void add_stored_weight(Weight& weight) {
    const Use first = weight.readers.front();
    Site site{.value = graph_.value(graph_.node(first.node).input(first.input)).name(), .codes = weight.rounded->codes};
    for (const Use reader : weight.readers) {
      site.readers.push_back({graph_.node(reader.node).name(), reader.input});
      if (!weight.factors.empty())
        plan_.equalisation.push_back(
            {{site.readers.back()}, weight_matrix(graph_, reader)->transposed ? 0 : 1, weight.factors});
    }
    add_lone_site(std::move(site), weight.rounded->take_quantizer());
  }

  void add_kernel_weight(const Weight& weight) {
    const auto [id, input] = weight.readers.front();
    const Node& node = graph_.node(id);
    const Quantizer quantizer = weight_quantizer(draft_, target_, id, input_scales_[id]);
    const Rounded* rounded =
        weight.rounded && weight.rounded->quantizer.scales == quantizer.scales ? &*weight.rounded : nullptr;
    if (rounded != nullptr && !rounded->bias_shifts.empty()) plan_.bias_shifts[node.name()] = rounded->bias_shifts;
    // A runtime may repack the weight of a product, and then refuses the model unless it lies in the same body.
    const BlockId home = node.is("MatMul") || node.is("Gemm") ? node.block() : kMainBlock;
    const auto [earlier, first] = weight_sites_.try_emplace(
        {node.input(input), home, quantizer.type, quantizer.axis, quantizer.scales}, plan_.sites.size());
    if (first) {
      add_lone_site(
          {.value = graph_.value(node.input(input)).name(), .codes = rounded != nullptr ? rounded->codes : Tensor()},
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

  void add_float_weights() {
    std::set<std::string> stored_in_8_bits;
    for (const FloatWeight& weight : draft_.float_weights) {
      const ValueId id = graph_.find_value(weight.value);
      const std::vector<Use> readers = id != kNone ? float_readers(graph_, placement_, id) : std::vector<Use>();
      if (readers.empty()) continue;
      if (!weight.reason.empty()) plan_.wide_weights[weight.value] = weight.reason;
      if (weight.bits == kFloatBits) continue;
      Site site{.value = weight.value};
      for (const Use use : readers) {
        site.readers.push_back({graph_.node(use.node).name(), use.input});
        if (weight.bits == 8) stored_in_8_bits.insert(graph_.node(use.node).name());
      }
      add_lone_site(std::move(site), storage_quantizer(graph_, readers.front(), weight.bits, target_));
    }
    for (Decision& decision : plan_.decisions) {
      if (stored_in_8_bits.contains(decision.node)) decision.reason += kStoredIn8Bits;
    }
  }

  /// A constant that an integer operator reads is stored in the activations' format.
  void add_constant_operands(NodeId id) {
    const Node& node = graph_.node(id);
    for (const int input : node.is("LayerNormalization") ? gain_inputs(graph_, node) : data_inputs(node)) {
      const Tensor* constant = graph_.constant(node.input(input));
      if (constant == nullptr) continue;
      const auto found = extremes_of(to_floats(*constant));
      Quantizer quantizer = activation_quantizer(target_, placement_.nodes[id].precision, {found.low, found.high});
      quantizer.kind = QuantizerKind::weight;
      add_lone_site({graph_.value(node.input(input)).name(), {{node.name(), input}}}, std::move(quantizer));
    }
  }

  Draft& draft_;
  const Graph& graph_;
  const Placement placement_;
  const Target& target_;
  std::vector<float> input_scales_;  // by node
  std::map<std::tuple<ValueId, BlockId, DataType, int, std::vector<float>>, std::size_t>
      weight_sites_;  // a shared weight is stored once
  Plan plan_;
};

}  // namespace

std::vector<Decision> decisions_of(const Graph& graph, const Placement& placement) {
  const auto name = [&](ValueId value) { return value == kNone ? std::string() : graph.value(value).name(); };
  std::vector<Decision> decisions;
  for (const NodeId id : placement.order) {
    const Node& node = graph.node(id);
    const Choice& choice = placement.nodes[id];
    const bool layer =
        counts_as_layer(graph, node) || (choice.cause == Cause::inherited && choice.precision != Precision::floating);
    decisions.push_back({node.name(), node.op, layer, choice.precision, choice.cause, choice.reason,
                         name(node.output()), name(placement.exits[id])});
  }
  return decisions;
}

Planned make_plan(Draft draft, const Target& target) {
  Plan plan = PlanMaker(draft, target).make();
  return {std::move(draft.graph), std::move(plan)};
}

}  // namespace octile
