#include "refine/repair/lift_options.h"

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"
#include "judge/fidelity.h"
#include "plan/widths.h"

namespace octile {

double weight_count(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const Tensor* weight = counts_as_layer(graph, node) ? graph.constant(node.input(node.is("Gather") ? 0 : 1)) : nullptr;
  return weight != nullptr ? static_cast<double>(weight->size()) : 0;
}

LiftSearch::LiftSearch(const Draft& draft, const LiftFacts& facts)
    : graph_(draft.graph),
      facts_(facts),
      choices_(draft.choices),
      widens_(facts.target.fully_integer && facts.target.activations.wide_type != DataType::undefined),
      placement_(place(graph_, facts.target, choices_)) {
  lifts.push_back(assess({}, placement_));
}

bool LiftSearch::may_lift(NodeId id) const {
  const std::optional<Choice>& choice = choices_[id];
  return !choice || choice->negotiable() || choice->cause == Cause::slower || choice->cause == Cause::sensitive;
}

Choice LiftSearch::without_quantizers(NodeId id, double loss) const {
  // Such a runtime turns the weights back into floats as it loads them, so they cost no time.
  const std::optional<Layer> layer = layer_of(graph_, id);
  const bool stores = layer && !facts_.target.costs.empty() && layer->outputs * layer->width() >= kLeastStoredWeights;
  const Precision precision = widens_ ? Precision::int16 : stores ? Precision::weights8 : Precision::floating;
  return choices_[id].value_or(Choice()).changed_to(
      precision, Cause::sensitive,
      text("in 8 bits, the error here alone left the answers at {:.0f} dB", decibels(1, loss)));
}

std::optional<Choice> LiftSearch::with_finer_weights(NodeId id, double loss) const {
  const Choice& now = placement_.nodes[id];
  if (!now.narrow_weights && widens_ && !facts_.target.half_floats) return std::nullopt;
  Choice finer = now.changed_to(now.narrow_weights ? now.precision : Precision::floating, Cause::sensitive,
                                text("in {} bits, the error of its weights alone left the answers at {:.0f} dB",
                                     now.narrow_weights ? 4 : 8, decibels(1, loss)));
  finer.narrow_weights = false;
  return finer;
}

std::vector<LiftOption> LiftSearch::options() const {
  std::vector<LiftOption> options;
  for (const Group& group : placement_.groups) {
    const double loss = facts_.sensitivity.of_group(placement_, group);
    std::vector<NodeId> nodes = nodes_needing(graph_, facts_.target, placement_, group);
    std::erase_if(nodes, [&](NodeId id) { return widens_ && placement_.nodes[id].precision == Precision::int16; });
    for (const NodeId id : std::vector(nodes)) {
      if (choices_[id] && choices_[id]->partner != kNone) nodes.push_back(choices_[id]->partner);
    }
    if (loss <= 0 || nodes.empty() || !std::ranges::all_of(nodes, [&](NodeId id) { return may_lift(id); })) continue;
    LiftOption& option = options.emplace_back(LiftOption{loss});
    for (const NodeId id : nodes) option.choices.emplace_back(id, without_quantizers(id, loss));
  }
  for (const NodeId id : placement_.order) {
    const double loss = facts_.sensitivity.of_layer(placement_, id);
    if (loss <= 0 || !may_lift(id)) continue;
    if (std::optional<Choice> finer = with_finer_weights(id, loss))
      options.push_back({loss, {{id, std::move(*finer)}}});
  }
  std::ranges::stable_sort(options, std::greater(), &LiftOption::loss);
  return options;
}

Lift LiftSearch::assess(const LiftOption& option, const Placement& placement) const {
  Lift lift{option.choices, facts_.sensitivity.total(placement), facts_.speed.time_of(placement)};
  lift.lifted = lifted_share(placement, facts_.product_shares);
  for (const NodeId id : placement.order) {
    const Choice& choice = placement.nodes[id];
    const double size = weight_count(graph_, id);
    lift.bytes += size * bytes_for_weight(choice);
    if (!graph_.node(id).is("Gather")) lift.wide_weights += choice.narrow_weights ? 0 : size;
  }
  return lift;
}

std::optional<Lift> LiftSearch::weigh_one(const LiftOption& option) const {
  Choices tried = choices_;
  for (const auto& [id, choice] : option.choices) tried[id] = choice;
  const Placement placement = place(graph_, facts_.target, tried);
  const bool any_left = std::ranges::any_of(placement.order, [&](NodeId id) {
    return placement.nodes[id].precision != Precision::floating && layer_of(graph_, id);
  });
  return any_left ? std::optional(assess(option, placement)) : std::nullopt;
}

std::vector<std::optional<Lift>> LiftSearch::weigh(std::span<const LiftOption> options) const {
  std::vector<std::optional<Lift>> weighed(options.size());
  parallel_for(options.size(), facts_.threads, [&](std::size_t i) { weighed[i] = weigh_one(options[i]); });
  return weighed;
}

void LiftSearch::make(Lift lift) {
  for (const auto& [id, choice] : lift.choices) choices_[id] = choice;
  placement_ = place(graph_, facts_.target, choices_);
  lifts.push_back(std::move(lift));
}

std::size_t LiftSearch::weighable() const {
  constexpr std::size_t kNodesInRound = 15'000, kMostWeighed = 10;
  return std::clamp<std::size_t>(kNodesInRound / graph_.node_limit(), 1, kMostWeighed);
}

}  // namespace octile
