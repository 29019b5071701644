// Where integers gain no speed, quantized activations only add error, and clip what calibration did not see. The layers
// then store their weights in 8 bits and compute in float.

#include "base/text.h"
#include "refine/policy.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes use_float_activations(Draft& draft, Evidence& evidence) {
  const Graph& graph = draft.graph;
  if (evidence.target.costs.empty() || evidence.recipe.needs.min_speedup) return {};
  const SpeedModel speed = evidence.speed_of(draft);
  const double time = speed.time_of(place(graph, evidence.target, draft.choices));
  if (!is_better_in_float(speed.float_time() / time, evidence.score_of_current(draft).task_db, evidence.clipping_db))
    return {};

  std::size_t layers = 0;
  for (const auto& [id, weight] : draft.weight_indices) {
    Choice& choice = *draft.choices[id];
    if (!choice.negotiable() || !choice.takes_quantizers()) continue;
    choice = {Precision::weights8, Cause::slower,
              "the model gains next to no speed from integers, so it only stores its weights in 8 bits",
              choice.granularity};
    ++layers;
  }
  if (layers == 0) return {};
  // The weights may now use all 8 bits.
  round_the_rest(draft, evidence);
  if (evidence.recipe.allows(Refinement::rounding)) gptq(draft, evidence);
  return outcome(Refinement::repair,
                 text("computing {} in float, which costs next to no speed", counted(layers, "layer")));
}

}  // namespace octile::steps
