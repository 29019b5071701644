#include <algorithm>

#include "api/rewrites.h"
#include "api/verdict.h"
#include "base/fail.h"
#include "calibrate/requests.h"
#include "octile/quantize.h"
#include "options/check.h"
#include "options/recipe.h"
#include "plan/speed.h"
#include "refine/round/in_parts.h"
#include "refine/steps.h"

namespace octile {

Preview dry_run(const ModelSource& model, const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  if (options.tune) fail_input("--tune has no effect with --dry-run, which times nothing; keep one");
  Job job(model, options, control);
  Recipe recipe = recipe_for(job.options, job.target, true);
  recipe.splits_vocabulary = false;
  job.rewrite(rewrites_for(options, job.target, recipe));
  const Graph& graph = job.rewritten().graph;
  recipe.goal.steered = false;
  Draft draft = choose(graph, job.target, recipe.goal, job.scopes);

  const MemoryNeeds needs = needs_for(estimate_memory(graph, estimate_sizes(graph)),
                                      {statistics_bytes(requests_for(graph, job.target, draft.choices, true, false)),
                                       !options.no_verify, memory_for_parts(draft, recipe)},
                                      job.target.runtime);
  if (has_fixed_inputs(graph) && std::ranges::count(recipe.steps, &steps::spare_slow, &Recipe::Step::apply) > 0)
    spare_slow_layers(graph, job.target, SpeedModel(graph, job.target, estimate_sizes(graph)), draft.choices,
                      job.monitor);

  const std::vector<Decision> decisions = decisions_of(graph, place(graph, job.target, draft.choices));
  Preview preview{.target = job.target.name,
                  .rules = job.scopes.rules,
                  .layers = count_layers(decisions),
                  .memory_needed = needs.least(),
                  .memory_allowed = job.resources.allowed,
                  .shapes_known = has_fixed_inputs(graph)};
  for (const Decision& each : decisions)
    preview.nodes.push_back({each.node, each.op, std::string(name_of(each.precision)), each.reason});
  return preview;
}

}  // namespace octile
