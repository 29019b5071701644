// Raises the 4-bit weights that lose most for their size to 8 bits: as many as the size budget allows, and then as many
// more as the user's needs ask.

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "plan/weight_formats.h"
#include "refine/repair/needs.h"
#include "refine/round/stored_weights.h"
#include "refine/steps.h"

namespace octile {
namespace {

double cost_of_raising(const Graph& graph, const Weight& weight) {
  return std::max(stored_bits(graph, weight, *weight.wider) - stored_bits(graph, weight, *weight.format), 1.0);
}

/// The indices of the weights that can be raised, the most worthwhile first.
std::vector<std::size_t> rank_weights(const Draft& draft) {
  std::vector<std::size_t> ranked;
  for (std::size_t index = 0; index < draft.weights.size(); ++index) {
    const Weight& weight = draft.weights[index];
    if (weight.wider && weight.sensitivity > 0 && budgeted_size(draft.graph, weight) > 0) ranked.push_back(index);
  }
  std::ranges::stable_sort(ranked, std::greater(), [&](std::size_t index) {
    return draft.weights[index].sensitivity / cost_of_raising(draft.graph, draft.weights[index]);
  });
  return ranked;
}

void raise_weights(Draft& draft, std::span<const std::size_t> indices, const Evidence& evidence) {
  for (const std::size_t index : indices) {
    Weight& weight = draft.weights[index];
    weight.format = std::exchange(weight.wider, std::nullopt);
    weight.rounded.reset();
    for (const Use use : weight.readers)
      draft.choices[use.node] = {Precision::weights8, Cause::sensitive,
                                 weight.format->describe() + ": among those that lose most at 4 bits, for their size"};
  }
  round_stored_weights(draft, evidence);
}

std::vector<std::size_t> within_budget(const Draft& draft, double max_bits) {
  double spare = 0;
  for (const Weight& weight : draft.weights) {
    if (const std::size_t size = budgeted_size(draft.graph, weight); size > 0)
      spare += (max_bits * static_cast<double>(size)) - stored_bits(draft.graph, weight, *weight.format);
  }
  std::vector<std::size_t> chosen;
  for (const std::size_t index : rank_weights(draft)) {
    const double cost = cost_of_raising(draft.graph, draft.weights[index]);
    if (cost > spare) continue;
    spare -= cost;
    chosen.push_back(index);
  }
  return chosen;
}

}  // namespace

Outcomes steps::spend_bits(Draft& draft, Evidence& evidence) {
  constexpr double kUsualBits = 5.45;
  const Recipe& recipe = evidence.recipe;
  round_stored_weights(draft, evidence);
  const std::vector<std::size_t> chosen = within_budget(draft, recipe.goal.max_bits.value_or(kUsualBits));
  raise_weights(draft, chosen, evidence);
  std::size_t more = 0;
  std::string drop;
  if (recipe.needs.of_accuracy()) {
    // A budget that the user gave is a limit, even where a need then fails.
    const std::vector<std::size_t> rest = recipe.goal.max_bits ? std::vector<std::size_t>() : rank_weights(draft);
    const auto with = [&](std::size_t count) {
      Draft raised = draft;
      raise_weights(raised, std::span(rest).first(count), evidence);
      return raised;
    };
    Repairs repairs(rest.size(), with, evidence);
    more = repairs.fewest_for_needs(0);
    drop = repairs.describe_drop(more);
    if (more > 0) evidence.spoil_check();
    draft = with(more);
  }
  const std::size_t raised = chosen.size() + more;
  return outcome(Refinement::repair, counted(raised, "weight") + " raised to 8 bits" + drop, raised > 0);
}

}  // namespace octile
