#include <algorithm>
#include <utility>

#include "base/text.h"
#include "plan/weight_formats.h"
#include "refine/round/stored_weights.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes spend_bits(Draft& draft, Evidence& evidence) {
  constexpr double kUsualBits = 5.5;
  round_stored_weights(draft, evidence);
  const Graph& graph = draft.graph;
  std::vector<std::pair<Weight*, double>> candidates;  // with what raising each costs
  double spare = 0;
  for (Weight& weight : draft.weights) {
    const std::size_t size = budgeted_size(graph, weight);
    if (size == 0) continue;
    const double bits = stored_bits(graph, weight, *weight.format);
    spare += (evidence.recipe.goal.max_bits.value_or(kUsualBits) * static_cast<double>(size)) - bits;
    if (weight.wider && weight.sensitivity > 0)
      candidates.emplace_back(&weight, std::max(stored_bits(graph, weight, *weight.wider) - bits, 1.0));
  }
  std::ranges::stable_sort(candidates, std::greater(),
                           [](const auto& each) { return each.first->sensitivity / each.second; });
  std::size_t raised = 0;
  for (const auto& [weight, cost] : candidates) {
    if (cost > spare) continue;
    spare -= cost;
    ++raised;
    weight->format = std::exchange(weight->wider, std::nullopt);
    weight->rounded.reset();
    for (const Use use : weight->readers)
      draft.choices[use.node] = {Precision::weights8, Cause::sensitive,
                                 weight->format->describe() + ": among those that lose most at 4 bits, for their size"};
  }
  return outcome("repair", counted(raised, "weight") + " raised to 8 bits", raised > 0);
}

}  // namespace octile::steps
