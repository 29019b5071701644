#include "plan/read_back/read_back.h"

#include <algorithm>
#include <set>

#include "graph/convert.h"
#include "graph/elementwise.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "plan/metadata.h"
#include "plan/read_back/parts.h"

namespace octile {
namespace {

/// What runtimes commonly run inside the integer node before it.
bool is_fusable(const Node& node) {
  static const std::set<std::string_view> kOperators = {
      "Add",         "BatchNormalization", "Clip",      "Div",  "Elu", "Erf",   "Gelu",
      "HardSigmoid", "HardSwish",          "LeakyRelu", "Mish", "Mul", "PRelu", "Relu",
      "Sigmoid",     "Softplus",           "Sub",       "Tanh"};
  return node.domain.empty() && kOperators.contains(node.op);
}

class Decider {
 public:
  Decider(const Graph& graph, const StoredByNode& stored, Reading& reading)
      : graph_(graph),
        stored_(stored),
        reading_(reading),
        steps_(reading.steps),
        step_of_(graph.node_limit(), kNoIndex) {}

  void run() {
    for (std::size_t index = 0; index < steps_.size(); ++index) step_of_[steps_[index].node] = index;
    for (std::size_t index = 0; index < steps_.size(); ++index) reading_.plan.decisions.push_back(decide(index));
  }

 private:
  const Decision* stored(const Node& node) const {
    const auto found = stored_.find(node.name());
    return found == stored_.end() ? nullptr : found->second;
  }

  std::string written_by(std::size_t step) const {
    const ValueId id = graph_.node(steps_[step].node).output();
    return id == kNone ? "" : graph_.value(reading_.shown[id]).name();
  }

  /// Null if the input is float.
  const Quantizer* quantizer_of(const Step& step, int slot) const {
    const std::size_t site = step.inputs[slot].grid;
    return site == kNoIndex ? nullptr : &reading_.plan.quantizers[site];
  }

  Precision precision_of_inputs(const Step& step) const {
    Precision precision = Precision::int8;
    for (const int slot : step.data) {
      const Quantizer* quantizer = quantizer_of(step, slot);
      if (quantizer != nullptr && quantizer->dynamic) return Precision::dynamic;
      if (quantizer != nullptr && bits_of(quantizer->type) == 16) precision = Precision::int16;
    }
    return precision;
  }

  /// The steps after this one that run inside it, if it is integer.
  std::vector<std::size_t> tail_of(const Step& step) const {
    const Node& node = graph_.node(step.node);
    if (node.output() == kNone || only_moves_values(graph_, node)) return {};
    const auto fuses = [&](const Node& next) {
      if (!is_fusable(next) || next.output() == kNone) return false;
      const bool integer = stored_.empty() || (stored(next) != nullptr && is_integer(stored(next)->precision));
      return integer && step_of_[graph_.value(next.output()).producer()] != kNoIndex;
    };
    std::vector<std::size_t> tail;
    for (const NodeId id : chain_after(graph_, node.output(), fuses).nodes) tail.push_back(step_of_[id]);
    if (stored_.empty() && !tail.empty() && steps_[tail.back()].results.empty()) return {};
    return tail;
  }

  std::pair<Precision, std::string> judge_layer(const Step& step) const {
    const Quantizer* weight = nullptr;
    std::size_t quantized = 0;
    for (const int slot : step.data) {
      const Quantizer* quantizer = quantizer_of(step, slot);
      quantized += quantizer != nullptr ? 1 : 0;
      if (quantizer != nullptr && quantizer->kind == QuantizerKind::weight) weight = quantizer;
    }
    const std::optional<IntegerForm> form = integer_form(graph_.node(step.node));
    if (form && form->dynamic) return {Precision::dynamic, "it quantizes its input at run time"};
    if (quantized == step.data.size() && quantized > 1)
      return {precision_of_inputs(step), "its operands are quantized"};
    if (weight == nullptr)
      return {Precision::floating, quantized == 0 ? "no operand is quantized" : "one operand is not quantized"};
    return {bits_of(weight->type) < 8 ? Precision::weights4 : Precision::weights8, "only its weights are quantized"};
  }

  std::pair<Precision, std::string> judge_other(const Step& step, bool ends_quantized) const {
    const Node& node = graph_.node(step.node);
    const auto quantized = [&](int slot) { return quantizer_of(step, slot) != nullptr; };
    const auto from_integer_layer = [&](int slot) {
      const std::size_t writer = step.inputs[slot].step;
      if (writer == kNoIndex) return false;
      const Decision& maker = reading_.plan.decisions[steps_[writer].host == kNoIndex ? writer : steps_[writer].host];
      return maker.layer && is_integer(maker.precision);
    };
    const auto count = std::ranges::count_if(step.data, quantized);
    if (count == 0) return {Precision::floating, "no input is quantized"};
    if (count == std::ssize(step.data)) {
      if (node.output() != kNone && reading_.traces[node.output()].grid != kNoIndex && !integer_form(node))
        return {precision_of_inputs(step), "it moves quantized values"};
      if (ends_quantized) return {precision_of_inputs(step), "its inputs and its output are quantized"};
      return {Precision::floating, "its output is not quantized"};
    }
    const auto joins = [&](int slot) { return quantized(slot) || from_integer_layer(slot); };
    if (node.is("Add") && ends_quantized && std::ranges::all_of(step.data, joins))
      return {precision_of_inputs(step), "it adds a quantized input to an integer layer's result"};
    return {Precision::floating, "an input is not quantized"};
  }

  bool is_layer(const Step& step) const {
    const Node& node = graph_.node(step.node);
    const std::optional<IntegerForm> form = integer_form(node);
    const bool looks_up = node.is("Gather") && node.input(0) != kNone && step.inputs[0].source == kNone &&
                          step.inputs[0].site != kNoIndex;
    return counts_as_layer(graph_, node) || looks_up || (form && form->layer);
  }

  /// From the graph alone.
  void judge(const Step& step, bool ends_quantized, Decision& decision) const {
    const Node& node = graph_.node(step.node);
    const DataType type = node.output() == kNone ? DataType::undefined : graph_.value(node.output()).type;
    decision.cause = Cause::inherited;
    if (step.host != kNoIndex) {
      decision.precision = reading_.plan.decisions[step.host].precision;
      decision.reason = "it lies between an integer node and that node's quantizer";
    } else if (decision.layer) {
      std::tie(decision.precision, decision.reason) = judge_layer(step);
    } else if (type != DataType::undefined && !is_float(type) && !reading_.traces[node.output()].codes) {
      decision.cause = Cause::not_float;
      decision.reason = "it does not compute float values";
    } else {
      std::tie(decision.precision, decision.reason) = judge_other(step, ends_quantized);
    }
  }

  Decision decide(std::size_t index) {
    Step& step = steps_[index];
    const Node& node = graph_.node(step.node);
    Decision decision{.node = node.name(), .op = node.op, .layer = is_layer(step), .writes = written_by(index)};
    const Decision* known = stored(node);
    const bool may_host = step.host == kNoIndex &&
                          std::ranges::any_of(step.data, [&](int slot) { return step.inputs[slot].grid != kNoIndex; });
    const std::vector<std::size_t> tail = may_host ? tail_of(step) : std::vector<std::size_t>();
    if (known == nullptr) {
      judge(step, !tail.empty() || !step.results.empty(), decision);
    } else {
      decision.precision = known->precision;
      decision.cause = known->cause;
      decision.reason = known->reason;
      if (!known->writes.empty()) decision.writes = known->writes;
    }
    if (is_integer(decision.precision) && !tail.empty()) {
      step.last = tail.back();
      for (const std::size_t each : tail) {
        steps_[each].host = index;
        steps_[each].last = step.last;
      }
    }
    decision.output = written_by(step.last);
    return decision;
  }

  const Graph& graph_;
  const StoredByNode& stored_;
  Reading& reading_;
  std::vector<Step>& steps_;
  std::vector<std::size_t> step_of_;  // by node
};

}  // namespace

Reading read_model(const Graph& quantized, BlockScales blocks) {
  const StoredDecisions stored = stored_decisions(quantized);
  StoredByNode by_node;
  for (const Decision& decision : stored.decisions) by_node.emplace(decision.node, &decision);
  Reading reading{.plan = {.target = stored.target}};
  trace_sites(quantized, by_node, blocks, reading);
  Decider(quantized, by_node, reading).run();
  join_quantizers(quantized, reading);
  for (const Decision& decision : stored.decisions) {
    if (quantized.find_node(decision.node) == kNone) reading.plan.decisions.push_back(decision);
  }
  return reading;
}

}  // namespace octile
