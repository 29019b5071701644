#include "plan/choices.h"

#include <algorithm>

#include "base/fail.h"
#include "format/weight_matrix.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "plan/attention.h"
#include "plan/structure.h"
#include "plan/weight_formats.h"

namespace octile {
namespace {

Choice stays_float(Cause cause, std::string reason) { return {Precision::floating, cause, std::move(reason)}; }

bool is_dequantized(const Graph& graph, ValueId id) {
  const Node* maker = graph.producer(id);
  return maker != nullptr && maker->op == "DequantizeLinear";
}

std::optional<std::size_t> fixed_rows(const Value& input, const Layer& layer) {
  const std::optional<Shape> shape = input.fixed_shape();
  return shape ? std::optional(element_count(*shape) / layer.inputs) : std::nullopt;
}

class Chooser {
 public:
  Chooser(const Graph& graph, const Target& target, const Goal& goal) : graph_(graph), target_(target), goal_(goal) {}

  /// The layer at `precision`, or float with the reason that it cannot be.
  Choice at(NodeId id, Precision precision) const {
    const Node& node = graph_.node(id);
    if (is_dequantized(graph_, node.input(1)) || (node.is("Gather") && is_dequantized(graph_, node.input(0)))) {
      return {is_dequantized(graph_, node.input(0)) ? Precision::int8 : Precision::weights8, Cause::inherited,
              "the model came with it quantized"};
    }
    if (is_embedding(graph_, node))
      return {Precision::weights8, Cause::quantized, "a table, stored in 8 bits for each row"};
    const std::optional<Layer> layer = layer_of(graph_, id);
    if (precision == Precision::weights8 && layer) return {precision, Cause::quantized, "stored in 8 bits"};
    const OperatorRule* rule = target_.rule_for(node);
    if (rule == nullptr) return stays_float(Cause::unsupported, text("{} has no integer {}", target_.name, node.op));
    if (const std::string why = obstacle(node, layer, *rule, precision); !why.empty())
      return stays_float(Cause::unsupported, why);
    if (precision == Precision::dynamic) return {precision, Cause::quantized, "its input's range is found at run time"};
    return {.precision = precision,
            .cause = Cause::quantized,
            .reason = "an integer kernel",
            .narrow_weights = layer && goal_.weights == Weights::int4};
  }

  Choice by_default(NodeId id) const {
    if (is_recurrent_cell(graph_.node(id)) && has_weight(graph_, id) && target_.runtime.takes_any_model)
      return for_recurrent_cell(graph_.node(id));
    Choice choice = at(id, goal_.usual);
    if (!choice.negotiable()) return choice;
    const Node& node = graph_.node(id);
    if (is_embedding(graph_, node) && target_.runtime.compiles) {
      return stays_float(Cause::unsupported, target_.runtime.title + " keeps tables in float");
    }
    if (goal_.quantize_all) {
      choice.cause = Cause::requested;
      return choice;
    }
    if (is_embedding(graph_, node))
      return is_large_table(graph_, node) ? choice
                                          : stays_float(Cause::structure, "a table too small to gain from 8 bits");
    if (target_.fully_integer) return choice;
    const std::optional<Layer> layer = layer_of(graph_, id);
    if (!layer)
      return stays_float(Cause::structure,
                         "a product of two activations, as in attention, gains little and loses much");
    const OperatorRule& rule = *target_.rule_for(node);
    const std::optional<std::size_t> rows = fixed_rows(graph_.value(node.input(0)), *layer);
    if (std::min(layer->inputs, layer->outputs) < rule.least_channels ||
        rows.value_or(rule.least_rows) < rule.least_rows) {
      return stays_float(Cause::slower, text("too narrow for {}'s integer kernels", target_.name));
    }
    return choice;
  }

  /// Where only weights are quantized. Their formats, and with them the reasons, are chosen later.
  Choice for_storing(NodeId id) const {
    const Node& node = graph_.node(id);
    const bool packed = node.op == "MatMulNBits", layer = counts_as_layer(graph_, node);
    if (packed || (layer && is_dequantized(graph_, node.input(1))))
      return {packed && node.integer("bits", 4) != 8 ? Precision::weights4 : Precision::weights8, Cause::inherited,
              "the model came with it quantized"};
    if (!layer) return stays_float(Cause::unsupported, "this mode changes only the weights of layers");
    if (!has_weight(graph_, id))
      return stays_float(Cause::unsupported, "it has no constant float32 weight of the usual rank");
    const std::optional<WeightMatrix> matrix = weight_matrix(graph_, {id, 1});
    if (matrix && matrix->width() < kLeastBlockedWidth && !goal_.quantize_all)
      return stays_float(Cause::structure, "too few inputs to gain from fewer bits");
    return {node.is("Gather") ? Precision::weights8 : goal_.usual, Cause::quantized};
  }

  Choice for_recurrent_cell(const Node& cell) const {
    if (cell.is("LSTM") && cell.integer("layout", 0) == 0 && target_.runtime.dynamic_lstm)
      return {Precision::dynamic, Cause::quantized, "its inputs' ranges are found at run time"};
    return {Precision::weights8, Cause::quantized,
            text("{} has no integer kernel for this {}, so 8-bit weights make it smaller but no faster", target_.name,
                 cell.op)};
  }

  /// Whether the override changed anything about the node.
  bool apply_override(const Override& settings, NodeId id, std::optional<Choice>& choice) const {
    const Node& node = graph_.node(id);
    const bool layer = counts_as_layer(graph_, node);
    const std::string reason = "set by --override " + settings.nodes;
    const bool stores = (goal_.weights_only() && settings.precision != Precision::dynamic) ||
                        settings.precision == Precision::weights4 || settings.granularity == Granularity::block;
    if (stores && (!has_weight(graph_, id) || !target_.weights.blocks)) return false;
    bool applied = false;
    if (settings.precision == Precision::floating) {
      choice = stays_float(Cause::requested, reason);
      applied = true;
    } else if (stores) {
      return override_format(settings, id, reason, *choice);
    } else if (settings.precision && layer) {
      // Beside weights that have formats of their own, only matrix products can compute in integer.
      applied = at(id, *settings.precision).negotiable() && (!goal_.weights_only() || weight_matrix(graph_, {id, 1}));
      if (applied) {
        choice = at(id, *settings.precision);
        choice->cause = Cause::requested;
        choice->reason = reason;
      }
    } else if (settings.precision >= Precision::int8 && target_.rule_for(node) != nullptr) {
      applied = settings.precision == Precision::int8 || target_.activations.wide_type != DataType::undefined;
      if (applied) choice = {*settings.precision, Cause::requested, reason};
    }
    if (settings.granularity && layer) {
      choice->granularity = settings.granularity;
      applied = applied || !settings.precision;
    }
    return applied;
  }

 private:
  /// False if the target cannot store the layer's weight as asked.
  bool override_format(const Override& settings, NodeId id, const std::string& reason, Choice& choice) const {
    const Use use{id, graph_.node(id).is("Gather") ? 0 : 1};
    Choice asked{use.input == 0 || !goal_.weights_only() ? Precision::weights8 : goal_.usual, Cause::quantized, reason,
                 settings.granularity ? settings.granularity : choice.granularity};
    if (settings.precision || (choice.cause == Cause::requested && !is_integer(choice.precision))) {
      asked.precision = settings.precision.value_or(choice.precision);
      asked.cause = Cause::requested;
    }
    const WeightFormat format = stored_format(graph_, target_, goal_, use, asked);
    const bool met = (asked.cause != Cause::requested || asked.precision == precision_of(format)) &&
                     asked.granularity.value_or(format.granularity) == format.granularity;
    if (met || asked.precision == Precision::floating) choice = std::move(asked);
    return met;
  }

  std::string obstacle(const Node& node, const std::optional<Layer>& layer, const OperatorRule& rule,
                       Precision precision) const {
    if (graph_.constant(node.input(0)) != nullptr) return "its first operand is the constant one";
    if (precision == Precision::dynamic && !rule.dynamic) {
      return text("a {} that scans its input's range on every call is slower than float", node.op);
    }
    if (precision == Precision::int16 && target_.activations.wide_type == DataType::undefined) {
      return text("{} has no 16-bit kernels", target_.name);
    }
    if (!layer) {
      const bool activations = graph_.constant(node.input(1)) == nullptr && rule.two_activations &&
                               graph_.value(node.input(0)).type == DataType::float32 && precision != Precision::dynamic;
      return activations ? "" : "its weight is not a float32 constant of the usual rank";
    }
    if ((rule.most_taps > 0 && layer->kernel > rule.most_taps) ||
        layer->inputs / layer->groups < rule.least_group_inputs)
      return text("{} has no {} kernel of this shape", target_.name, name_of(target_.activations.type));
    if (precision == Precision::dynamic && layer->input_axis == 0) return "its input is transposed";
    if (node.get("alpha", 1.0F) != 1 || node.get("beta", 1.0F) != 1) return "it scales its product or its bias";
    const Tensor* bias = graph_.constant(node.input(2));
    if (node.input(2) != kNone &&
        (bias == nullptr || bias->shape() != Shape{static_cast<std::int64_t>(layer->outputs)})) {
      return "its bias is not one constant for each channel";
    }
    return "";
  }

  const Graph& graph_;
  const Target& target_;
  const Goal& goal_;
};

}  // namespace

Choices first_choices(const Graph& graph, const Target& target, const Goal& goal, const Scopes& scopes) {
  const Chooser chooser(graph, target, goal);
  const std::vector<NodeId> order = ordered_nodes(graph);
  Choices choices(graph.node_limit());
  for (const NodeId id : order) {
    if (goal.weights_only()) {
      choices[id] = chooser.for_storing(id);
    } else if (counts_as_layer(graph, graph.node(id))) {
      choices[id] = chooser.by_default(id);
    }
  }
  if (!goal.weights_only()) quantize_fused_attention(graph, target.attention, order, choices);
  spare_attention_masks(graph, order, choices);
  spare_index_arithmetic(graph, order, choices);
  if (!goal.quantize_all && !goal.weights_only()) spare_residual_streams(graph, target, order, choices);
  if (!goal.quantize_all) spare_what_decides_sizes(graph, order, choices);
  for (const Scopes::Overridden& overridden : scopes.overrides) {
    const Override& settings = overridden.settings;
    if (!settings.precision && !settings.granularity) continue;
    if (goal.weights_only() && settings.precision > Precision::dynamic) {
      fail_input(
          "--override {}: --mode {} fixes no ranges. For 4-bit weights beside such layers, use --mode "
          "static with an override for those weights",
          settings.nodes, name_of(goal.usual));
    }
    bool applied = false;
    for (const NodeId id : order) {
      if (overridden.covers(graph.node(id))) applied |= chooser.apply_override(settings, id, choices[id]);
    }
    if (!applied) {
      fail_input("--override {} has no effect: {} {} so. See what is possible with --dry-run", settings.nodes,
                 target.name, goal.weights_only() ? "stores none of those nodes' weights" : "runs none of those nodes");
    }
  }
  for (const NodeId id : order) {
    if (std::string why = scopes.exclusion_of(graph.node(id)); !why.empty())
      choices[id] = stays_float(Cause::excluded, std::move(why));
  }
  return choices;
}

}  // namespace octile
