#include "api/deliver.h"

#include <algorithm>

#include "emit/emit.h"
#include "io/onnx.h"

namespace octile {

std::shared_ptr<ResultState> start_result(Job& job) {
  return std::make_shared<ResultState>(ResultState{.sources = sources_of(job.options, job.monitor),
                                                   .options = job.options,
                                                   .target = job.target,
                                                   .prepared = job.graph()});
}

Delivery::Delivery(Job& job, std::vector<Sample> samples, double products) : job_(job) {
  if (job.options.no_verify) return;
  // The parts of a concatenated output are found from shapes, and the model's identity must not depend on those.
  job.fingerprint();
  infer_shapes(job.original);
  if (!job.target.runtime.compiles) {
    verifier_.emplace(job.reference(), std::move(samples), verify_settings(job, products), job.monitor);
    return;
  }
  // A simulator is hundreds of times slower than inference.
  constexpr std::size_t kMostSimulated = 4;
  simulated_ = std::move(samples);
  simulated_.resize(std::min(simulated_.size(), kMostSimulated));
}

void Delivery::finish(Graph equalised, ResultState& result, CheckedOn checked_on) {
  result.plan.model = job_.fingerprint();
  const Build build{job_.target,       job_.options,           job_.scopes,
                    result.statistics, job_.resources.session, job_.resources.threads,
                    job_.monitor};
  result.artifact = job_.backend->finish(std::move(equalised), result.plan, build);
  if (!job_.options.no_verify) {
    const bool changed = std::ranges::any_of(result.plan.decisions, [](const Decision& each) {
      return each.precision != Precision::floating && each.cause != Cause::inherited;
    });
    Verification& checked =
        result.report.verification.emplace(verifier_ ? verifier_->check(with_float_ends(result.artifact.graph), changed)
                                                     : simulate(*result.artifact.compiled));
    // A compiler calibrates on every kept sample.
    checked.held_out = checked_on.held_out && !result.artifact.compiled;
    checked.synthetic = checked_on.synthetic;
  }
  give_verdict(job_, result);
}

Verification Delivery::simulate(const CompiledModel& compiled) const {
  std::vector<Sample> seen;
  for (const Sample& sample : simulated_) seen.push_back(compiled.as_seen(sample));
  const Verifier verifier(job_.reference(), std::move(seen),
                          {.session = job_.resources.session, .task = job_.options.task}, job_.monitor);
  const Stage stage(job_.monitor, "Simulating");
  Verification verification = verifier.compare(compiled.run_all(simulated_));
  verification.runtime = job_.target.runtime.title + "'s simulator";
  return verification;
}

}  // namespace octile
