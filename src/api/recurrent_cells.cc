#include "api/compress.h"
#include "base/fail.h"
#include "plan/weight_formats.h"
#include "refine/round/block_rounding.h"

namespace octile {
namespace {

/// Null unless the decision is about a cell that the user left to us.
const Node* free_cell(const Job& job, const Graph& graph, const Decision& decision) {
  const NodeId id = decision.layer ? graph.find_node(decision.node) : kNone;
  if (id == kNone || decision.precision != Precision::floating || decision.cause == Cause::requested) return nullptr;
  const Node& node = graph.node(id);
  const bool free =
      is_recurrent_cell(node) && has_plain_cell_weights(graph, node) && job.scopes.exclusion_of(node).empty();
  return free ? &node : nullptr;
}

void decide(const Job& job, const Node& cell, Decision& decision) {
  const bool kernel = cell.is("LSTM") && cell.integer("layout", 0) == 0 && job.target.runtime.dynamic_lstm;
  decision.cause = Cause::quantized;
  decision.precision = kernel ? Precision::dynamic : Precision::weights8;
  decision.reason = kernel
                        ? "its inputs' ranges are found at run time"
                        : text("{} has no integer kernel for this {}, so 8-bit weights make it smaller but no faster",
                               job.target.name, cell.op);
}

}  // namespace

void decide_recurrent_cells(const Job& job, const Graph& graph, std::vector<Decision>& decisions) {
  for (Decision& decision : decisions) {
    if (const Node* cell = free_cell(job, graph, decision)) decide(job, *cell, decision);
  }
}

void add_recurrent_cells(const Job& job, const Graph& equalised, Plan& plan) {
  for (Decision& decision : plan.decisions) {
    const Node* cell = free_cell(job, equalised, decision);
    if (cell == nullptr) continue;
    job.monitor.check();
    decide(job, *cell, decision);
    const bool dynamic = decision.precision == Precision::dynamic;
    const std::optional<int> axis =
        job.target.weights.granularity == Granularity::tensor ? std::nullopt : std::optional(1);
    for (const int input : {1, 2}) {
      RoundedWeight rounded = round_channels(equalised, {equalised.find_node(decision.node), input}, axis,
                                             dynamic ? job.target.weights.limit : 127, job.target.least_scale);
      rounded.quantizer.sites = {plan.sites.size()};
      plan.sites.push_back({.value = equalised.value(cell->input(input)).name(),
                            .readers = {{decision.node, input}},
                            .quantizer = plan.quantizers.size()});
      plan.quantizers.push_back(std::move(rounded.quantizer));
    }
  }
}

}  // namespace octile
