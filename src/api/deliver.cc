#include "api/deliver.h"

#include <algorithm>

#include "api/tune.h"
#include "api/vendor_check.h"
#include "emit/emit.h"
#include "io/onnx.h"
#include "plan/widths.h"

namespace octile {
namespace {

std::map<std::string, double> shares_by_name(const Graph& graph, const StatisticsData& statistics) {
  const std::vector<double> shares = product_shares(graph, measured_sizes(graph, statistics));
  std::map<std::string, double> named;
  for (NodeId id = 0; id < std::ssize(shares); ++id) {
    if (shares[id] > 0) named[graph.node(id).name()] = shares[id];
  }
  return named;
}

}  // namespace

std::shared_ptr<ResultState> start_result(Job& job) {
  return std::make_shared<ResultState>(ResultState{.sources = sources_of(job.options, job.monitor),
                                                   .options = job.options,
                                                   .target = job.target,
                                                   .prepared = job.rewritten().graph});
}

Delivery::Delivery(Job& job, std::vector<Sample> samples, double products)
    : job_(job), samples_(std::move(samples)), products_(products) {
  if (job.options.no_verify) return;
  // The parts of a concatenated output are found from shapes, and the model's identity must not depend on those.
  job.fingerprint();
  infer_shapes(job.original);
  if (!job.target.runtime.compiles) {
    verifier_.emplace(job.reference(), samples_, verify_settings(job, products), job.monitor);
    return;
  }
  // A simulator is hundreds of times slower than inference.
  constexpr std::size_t kMostSimulated = 4;
  samples_.resize(std::min(samples_.size(), kMostSimulated));
}

void Delivery::finish(Graph equalised, ResultState& result, CheckedOn checked_on) {
  result.plan.model = job_.fingerprint();
  result.plan.exposes_layers = job_.exposes_layers;
  result.plan.rewrites = job_.rewritten().made;
  const Build build{job_.target,       job_.options,           job_.scopes,
                    result.statistics, job_.resources.session, job_.resources.threads,
                    job_.monitor};
  const std::map<std::string, double> shares = shares_by_name(equalised, result.statistics);
  result.artifact = job_.backend->finish(std::move(equalised), result.plan, build);
  result.report.widths = widths_of(result.plan, shares);
  if (!job_.options.no_verify) {
    const bool changed =
        !result.plan.sites.empty() || std::ranges::any_of(result.plan.decisions, [](const Decision& each) {
          return each.precision != Precision::floating && each.cause != Cause::inherited;
        });
    Verification& checked =
        result.report.verification.emplace(verifier_ ? verifier_->check(with_float_ends(result.artifact.graph), changed)
                                                     : simulate(*result.artifact.compiled));
    // A compiler calibrates on every kept sample.
    checked.held_out = checked_on.held_out && !result.artifact.compiled;
    checked.synthetic = checked_on.synthetic;
    if (expected_speedup_) suggest_tuning(*expected_speedup_, checked, job_.monitor);
    result.report.compilation =
        check_with_compiler(job_, with_float_ends(result.artifact.graph), samples_, products_, build);
  }
  check_gpu_kernels(job_, result.artifact.graph);
  give_verdict(job_, result);
}

void Delivery::add_candidates(std::vector<Alternative> alternatives, Report& report) const {
  const auto add = [&](std::string name, std::string flags, const Verification& checked) {
    if (const std::optional<double> speedup = checked.speedup())
      report.candidates.push_back({std::move(name), std::move(flags), *speedup, checked.sqnr_db, checked.task});
  };
  if (alternatives.empty() || !report.verification) return;
  add("this result", "", *report.verification);
  for (Alternative& each : alternatives) {
    Verifier verifier(job_.reference(), samples_, verify_settings(job_, products_), job_.monitor);
    auto [equalised, plan] = make_plan(std::move(each.draft), job_.target);
    add(each.name, each.flags,
        verifier.check(
            job_.backend->emit_in_format(std::move(equalised), plan, job_.target, job_.options, job_.monitor)));
  }
  std::ranges::stable_sort(report.candidates, std::greater(), &Candidate::speedup);
  report.stages = job_.monitor.stage_times();
  report.seconds = job_.monitor.seconds();
}

Verification Delivery::simulate(const CompiledModel& compiled) const {
  std::vector<Sample> seen;
  for (const Sample& sample : samples_) seen.push_back(compiled.as_seen(sample));
  const Verifier verifier(job_.reference(), std::move(seen),
                          {.session = job_.resources.session, .task = job_.options.task}, job_.monitor);
  const Stage stage(job_.monitor, "Simulating");
  Verification verification = verifier.compare(compiled.run_all(samples_));
  verification.runtime = job_.target.runtime.title + "'s simulator";
  return verification;
}

}  // namespace octile
