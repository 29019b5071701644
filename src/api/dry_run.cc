#include "api/compress.h"
#include "api/verdict.h"
#include "calibrate/requests.h"
#include "graph/layers.h"
#include "octile/quantize.h"
#include "options/check.h"
#include "plan/speed.h"

namespace octile {

namespace {

struct Outlook {
  std::vector<Decision> decisions;
  std::uint64_t memory = 0;
  bool shapes_known = true;
};

Outlook outlook_of_weights(const Job& job) {
  auto [decisions, memory] = preview_compression(job);
  if (job.options.no_verify) return {std::move(decisions), memory};
  const MemoryNeeds check = estimate_memory(job.graph(), nullptr, 0);
  return {std::move(decisions), std::max(memory, check.least()), check.shapes_known};
}

Outlook outlook_of_integers(Job& job) {
  const Graph& graph = job.graph();
  Choices choices = first_choices(graph, job.target, job.options, job.scopes);
  const MemoryNeeds needs =
      estimate_memory(graph, nullptr, statistics_bytes(requests_for(graph, job.target, choices, true)));
  if (needs.shapes_known && job.options.mode <= Mode::fixed) {
    spare_slow_layers(graph, job.target, SpeedModel(graph, job.target, estimate_sizes(graph)), choices, job.monitor);
  }
  const Placement placement = place(graph, job.target, choices);
  Outlook outlook{.memory = needs.least(), .shapes_known = needs.shapes_known};
  for (const NodeId id : placement.order) {
    const Node& node = graph.node(id);
    const Choice& choice = placement.nodes[id];
    outlook.decisions.push_back(
        {node.name(), node.op, counts_as_layer(graph, node), choice.precision, choice.cause, choice.reason});
  }
  if (job.options.mode == Mode::dynamic) decide_recurrent_cells(job, graph, outlook.decisions);
  return outlook;
}

}  // namespace

Preview dry_run(const ModelSource& model, const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  Job job(model, options, control);
  const Outlook outlook = is_weights_only(options.mode) ? outlook_of_weights(job) : outlook_of_integers(job);
  Preview preview{.target = job.target.name,
                  .rules = job.scopes.rules,
                  .layers = count_layers(outlook.decisions),
                  .memory_needed = outlook.memory,
                  .memory_allowed = allowed_memory(options),
                  .shapes_known = outlook.shapes_known};
  for (const Decision& each : outlook.decisions)
    preview.nodes.push_back({each.node, each.op, std::string(name_of(each.precision)), each.reason});
  return preview;
}

}  // namespace octile
