// The rules about operators and what surrounds them.

#include "verify/rules/rules.h"

#include <algorithm>

#include "base/fail.h"
#include "graph/elementwise.h"
#include "graph/operators.h"
#include "plan/read_back/parts.h"
#include "plan/scales.h"
#include "verify/rules/parts.h"

namespace octile {
namespace {

using Role = OperatorRule::Role;

class OperatorChecker : RuleContext {
 public:
  explicit OperatorChecker(const RuleContext& context) : RuleContext(context) {}

  void check(const Step& step, const Decision& decision) const {
    const Node& node = graph.node(step.node);
    if (integer_form(node)) return check_integer_operator(step);
    if (!is_integer(decision.precision)) return check_float(step, decision);
    if (step.host != kNoIndex) return check_fused(step);
    const OperatorRule* rule = target.rule_for(node);
    const bool moves = only_moves_values(graph, node);
    if (rule == nullptr) {
      // Runtimes move quantizers across operators that only move values.
      if (!moves && !target.fused.contains(node.op))
        unfused("no_kernel", step.node, text("{} has no integer {}, so it runs in float", target.name, node.op));
      return;
    }
    if (rule->role == Role::shared || (rule->role == Role::pass && moves)) check_one_scale(step, rule->role);
    if (rule->role == Role::layer && rule->ending == Ending::integer && decision.precision != Precision::dynamic)
      check_ending(step);
  }

 private:
  void check_integer_operator(const Step& step) const {
    const Node& node = graph.node(step.node);
    if (!strict()) return;
    violation("operator", step.node,
              text("{} does not take {}; it needs QuantizeLinear and DequantizeLinear", target.name, node.op));
  }

  void check_float(const Step& step, const Decision& decision) const {
    if (!target.fully_integer || decision.precision != Precision::floating || decision.cause == Cause::not_float)
      return;
    unfused("float", step.node, text("this {} computes in float: {}", decision.op, decision.reason));
  }

  void check_fused(const Step& step) const {
    const Node& node = graph.node(step.node);
    const Node& host = graph.node(reading.steps[step.host].node);
    const OperatorRule* rule = target.rule_for(host);
    if (rule == nullptr || rule->ending != Ending::integer) return;
    if (!target.fused.contains(node.op)) {
      return unfused(
          "not_fused", step.node,
          text("{} does not fuse this {} into '{}', so both run in float", target.name, node.op, host.name()));
    }
    const std::optional<Range> bounds = clip_bounds(graph, node);
    const std::vector<std::size_t>& results = reading.steps[step.last].results;
    if (!target.rewrites_eagerly || !bounds || results.empty() || quantizer_of(results[0]).scales.empty()) return;
    const Range span = span_of(quantizer_of(results[0]));
    const float slack = (span.high - span.low) * 1e-6F;
    if (span.low >= bounds->low - slack && span.high <= bounds->high + slack) return;
    unfused("clip", step.node,
            text("the quantizer after it spans {} to {}, past this {}'s limits, so '{}' runs in float", span.low,
                 span.high, node.op, host.name()));
  }

  void check_one_scale(const Step& step, Role role) const {
    std::vector<std::size_t> sites;
    for (const int slot : step.data) {
      const Trace& input = step.inputs[slot];
      if (input.source != kNone && input.grid != kNoIndex) sites.push_back(input.grid);
    }
    if (role == Role::pass) sites.insert(sites.end(), step.results.begin(), step.results.end());
    const auto differ = [&](std::size_t a, std::size_t b) {
      return quantizer_of(a).scales != quantizer_of(b).scales ||
             quantizer_of(a).zero_points != quantizer_of(b).zero_points;
    };
    const auto pair = std::ranges::adjacent_find(sites, differ);
    if (pair == sites.end()) return;
    std::string message = text("'{}' and '{}' have different scales, and {}'s {} needs one", name_of_site(pair[0]),
                               name_of_site(pair[1]), target.name, graph.node(step.node).op);
    if (role == Role::shared || target.fully_integer) return violation("shared_scale", step.node, std::move(message));
    unfused("shared_scale", step.node, std::move(message));
  }

  void check_ending(const Step& step) const {
    const Step& last = reading.steps[step.last];
    const ValueId output = graph.node(last.node).output();
    if (output == kNone || (last.results.size() == 1 && graph.sole_reader(output) != kNone)) return;
    unfused("ending", step.node,
            text("{} runs it in integer only if one quantizer, and nothing else, reads its output", target.name));
  }
};

}  // namespace

RuleCheck check_rules(const Graph& quantized, const Reading& reading, const Target& target) {
  RuleCheck found{.target = target.name};
  const RuleContext context{quantized, reading, target, found};
  check_sites(context);
  check_layers(context);
  const OperatorChecker checker(context);
  for (std::size_t index = 0; index < reading.steps.size(); ++index)
    checker.check(reading.steps[index], reading.plan.decisions[index]);
  return found;
}

RuleCheck check_rules(const Graph& quantized, const Target& target) {
  return check_rules(quantized, read_model(quantized, BlockScales::skip), target);
}

}  // namespace octile
