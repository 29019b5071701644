#include "api/vendor_check.h"

#include <algorithm>
#include <map>

#include "backends/compiler.h"
#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "verify/verifier.h"

namespace octile {
namespace {

/// A simulator is tens of times slower than inference.
std::size_t samples_to_simulate(const Job& job, double products) {
  constexpr double kLargeProducts = 5e9;
  if (!job.target.runtime.simulates || job.options.effort == Effort::quick) return 0;
  return products > kLargeProducts ? 1 : 2;
}

void compare_simulator(Job& job, const Graph& quantized, std::span<const Sample> samples, Compiled& compiled) {
  // Rounding in another order moves the figure of a few samples by about this much.
  constexpr double kChanceDb = 3;
  const Verifier verifier(job.reference(), {samples.begin(), samples.end()},
                          {.session = job.resources.session, .task = job.options.task}, job.monitor);
  const std::unique_ptr<LoadedModel> own = job.backend->load(quantized, job.resources.session);
  std::vector<Outputs> expected;
  for (const Sample& sample : samples) expected.push_back(own->run(sample));
  Compilation& report = compiled.report;
  report.samples = samples.size();
  const double simulated = verifier.compare(compiled.outputs).sqnr_db, here = verifier.compare(expected).sqnr_db;
  report.simulated_db = simulated;
  report.expected_db = here;
  if (simulated < here - kChanceDb) {
    job.monitor.warn(
        text("the simulator of {} gives {:.1f} dB where octile's check gives {:.1f}, so expect less on the device than "
             "the summary says",
             report.compiler, simulated, here));
  }
}

}  // namespace

std::optional<Compilation> check_with_compiler(Job& job, const Graph& quantized, std::span<const Sample> samples,
                                               double products, const Build& build) {
  if (job.target.runtime.compiler_script.empty() || samples.empty()) return std::nullopt;
  const std::span<const Sample> simulated = samples.first(std::min(samples.size(), samples_to_simulate(job, products)));
  std::optional<Compiled> compiled = compile_for_check(quantized, samples.front(), simulated, build);
  if (!compiled) return std::nullopt;
  const Compilation& report = compiled->report;
  if (!report.refusal.empty()) job.monitor.warn(text("{} REFUSES the result: {}", report.compiler, report.refusal));
  if (!report.on_cpu.empty()) {
    job.monitor.warn(text("{} leaves {} to the CPU: {}. Replace those operators, or cut them off the model",
                          report.compiler, counted(report.on_cpu.size(), "node"), listed(report.on_cpu, 5)));
  }
  if (!compiled->outputs.empty()) compare_simulator(job, quantized, simulated, *compiled);
  return std::move(compiled->report);
}

void check_gpu_kernels(Job& job, const Graph& result) {
  const RuntimeFacts& runtime = job.target.runtime;
  if (runtime.gpu_operators.empty()) return;
  Graph quantized = result;
  infer_shapes(quantized);
  const std::vector<bool> folded = foldable_nodes(quantized);
  std::map<std::string, std::size_t> counts;
  for (const NodeId id : ordered_nodes(quantized)) {
    const Node& node = quantized.node(id);
    // Shapes and indices are worked out on the CPU anyway.
    const bool on_floats = std::ranges::any_of(
        node.inputs(), [&](ValueId input) { return input != kNone && is_float(quantized.value(input).type); });
    if (on_floats && !folded[id] && !runtime.gpu_operators.contains(node.op)) ++counts[node.op];
  }
  std::vector<std::string> kinds;
  kinds.reserve(counts.size());
  for (const auto& [op, count] : counts) kinds.push_back(text("{} {}", count, op));
  if (!kinds.empty()) {
    job.monitor.warn(text("{} has no kernels for {}. With that back end, those nodes run on the CPU", runtime.gpu_title,
                          joined(kinds)));
  }
  job.monitor.note(text("no browser ran the result. It was held against the operator lists of {}", runtime.title));
}

}  // namespace octile
