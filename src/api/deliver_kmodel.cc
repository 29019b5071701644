#include <algorithm>
#include <set>

#include "api/deliver.h"
#include "backends/kendryte/compile.h"
#include "base/fail.h"
#include "calibrate/choose.h"
#include "emit/emit.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

/// The model's outputs, and the values that they are only rearranged from.
std::set<std::string> output_values(const Graph& graph) {
  std::set<std::string> names;
  for (const ValueId id : graph.outputs()) names.insert(graph.value(id).name());
  const auto is_output = [&](ValueId id) { return id != kNone && names.contains(graph.value(id).name()); };
  std::vector<NodeId> order = ordered_nodes(graph);
  std::ranges::reverse(order);
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!only_moves_values(graph, node) || std::ranges::none_of(node.outputs(), is_output)) continue;
    for (const int index : data_inputs(node)) names.insert(graph.value(node.input(index)).name());
  }
  return names;
}

/// nncase quantizes outputs too, and their rare extremes are the answers: the top class, the one detection.
void unclip_outputs(const Job& job, const Graph& graph, const StatisticsData& statistics, Ranges& ranges) {
  if (!job.options.ranges.empty()) return;
  Options plain = job.options;
  plain.method = Method::minmax;
  const Ranges extremes =
      RangeChooser(graph, job.target, plain, job.scopes).choose_all(graph, statistics, job.resources.threads);
  for (const std::string& name : output_values(graph)) {
    if (const auto found = extremes.find(name); found != extremes.end()) ranges[name] = found->second;
  }
}

/// nncase has the last word on which layers run in integer.
void take_over_decisions(const Kmodel& kmodel, Plan& plan) {
  for (Decision& decision : plan.decisions) {
    if (!decision.layer) continue;
    const bool on_kpu = std::ranges::count(kmodel.kpu_layers(), decision.node) > 0;
    decision.precision = on_kpu ? Precision::int8 : Precision::floating;
    decision.cause = on_kpu ? Cause::quantized : Cause::unsupported;
    decision.reason = on_kpu ? "nncase put it on the KPU" : "nncase left it on the CPU";
  }
}

Verification simulate(Job& job, const Kmodel& kmodel, std::span<const Sample> samples) {
  std::vector<Sample> seen;
  for (const Sample& sample : samples) seen.push_back(kmodel.as_seen(sample));
  Verifier verifier(job.reference(), std::move(seen), {.session = job.resources.session}, job.monitor);
  const Stage stage(job.monitor, "Simulating");
  Verification verification = verifier.compare(kmodel.run_all(samples));
  verification.runtime = "nncase's simulator";
  return verification;
}

}  // namespace

void deliver_kmodel(Job& job, Graph equalised, std::size_t checked, ResultState& result) {
  std::vector<Sample> samples;
  for (const KeptSample& kept : result.statistics.kept) samples.push_back(kept.sample);
  result.plan.model = job.fingerprint();
  unclip_outputs(job, equalised, result.statistics, result.plan.ranges);
  result.quantized =
      job.target.weights.reach > 0 ? emit_rounded_floats(std::move(equalised), result.plan) : std::move(equalised);
  std::unique_ptr<Kmodel> kmodel;
  {
    const Stage stage(job.monitor, "Compiling");
    const KendryteExtras extras = job.kendryte != nullptr ? *job.kendryte : KendryteExtras();
    kmodel = compile_kendryte({job.target.name, result.quantized, result.plan.ranges, samples, job.options, extras},
                              job.monitor);
  }
  result.kmodel = kmodel->bytes();
  take_over_decisions(*kmodel, result.plan);
  // The simulator is hundreds of times slower than inference.
  constexpr std::size_t kMostSimulated = 4;
  if (!job.options.no_verify) {
    result.report.verification =
        simulate(job, *kmodel, std::span(samples).first(std::min({checked, samples.size(), kMostSimulated})));
  }
  give_verdict(job, result);
}

}  // namespace octile
