#include "calibrate/requests.h"
#include "graph/layers.h"
#include "octile/quantize.h"
#include "pipeline/options_check.h"
#include "pipeline/verdict.h"
#include "plan/speed.h"

namespace octile {

Preview dry_run(const ModelSource& model, const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  Job job(model, options, control);
  const Graph& graph = job.graph();
  Choices choices = first_choices(graph, job.target, options, job.scopes);
  const MemoryNeeds needs =
      estimate_memory(graph, nullptr, statistics_bytes(requests_for(graph, job.target, choices, true)));
  if (needs.shapes_known && options.mode <= Mode::fixed) {
    spare_slow_layers(graph, job.target, SpeedModel(graph, job.target, estimate_sizes(graph)), choices, job.monitor);
  }
  const Placement placement = place(graph, job.target, choices);

  Preview preview{.target = job.target.name,
                  .rules = job.scopes.rules,
                  .memory_needed = needs.least(),
                  .memory_allowed = allowed_memory(options),
                  .shapes_known = needs.shapes_known};
  std::vector<Decision> decisions;
  for (const NodeId id : placement.order) {
    const Node& node = graph.node(id);
    const Choice& choice = placement.nodes[id];
    decisions.push_back({.layer = counts_as_layer(graph, node), .precision = choice.precision});
    preview.nodes.push_back({node.name(), node.op, std::string(name_of(choice.precision)), choice.reason});
  }
  preview.layers = count_layers(decisions);
  return preview;
}

}  // namespace octile
