// The samples that a fresh result changes most, for its report.

#include <algorithm>

#include "api/compare.h"
#include "api/result.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "calibrate/keeper.h"
#include "emit/emit.h"
#include "io/mapped_weights.h"
#include "verify/verifier.h"

namespace octile {

std::vector<ChangedSample> changed_samples(const ResultState& result, std::size_t count, Monitor& monitor) {
  const std::optional<Verification>& check = result.report.verification;
  if (!check || check->synthetic || result.statistics.kept.empty()) {
    monitor.warn("the report shows no samples, since the result was not checked on real ones");
    return {};
  }
  if (std::ranges::any_of(files_behind(result.prepared), &FileWatch::changed)) {
    monitor.warn("the report shows no samples: they need the float model, which changed after the run");
    return {};
  }
  const Stage stage(monitor, "Choosing samples");
  const CompiledModel* compiled = result.artifact.compiled.get();
  // Only a result that was timed ran on its own runtime.
  const Backend& backend = backend_for(check->timing ? result.target.runtime : RuntimeFacts());
  const SessionSettings session{.threads = allowed_threads(result.options),
                                .op_libraries = result.options.op_library,
                                .stop = monitor.stop_token(),
                                .limit = {result.options.sample_timeout.value_or(kDefaultSampleSeconds), &monitor}};
  std::vector<Sample> samples = feeds_of(result.statistics.kept);
  samples.resize(std::min(samples.size(), check->samples));
  const std::vector<Outputs> simulated = compiled != nullptr ? compiled->run_all(samples) : std::vector<Outputs>();

  const std::uint64_t room = room_for_references(allowed_memory(result.options) / 4);
  std::vector<Outputs> references;
  std::unique_ptr<LoadedModel> model = backend.load(result.prepared, session);
  for (std::size_t bytes = 0; references.size() < samples.size() && bytes < room;) {
    Sample& sample = samples[references.size()];
    if (compiled != nullptr) sample = compiled->as_seen(sample);
    for (const Tensor& output : references.emplace_back(model->run(sample))) bytes += output.bytes().size();
  }
  samples.resize(references.size());
  model.reset();
  platform::trim_heap();

  if (compiled == nullptr) model = backend.load(with_float_ends(result.artifact.graph), session);
  Grader grader(Judge(result.prepared, result.options.task, samples, references), count);
  for (std::size_t i = 0; i < samples.size(); ++i)
    grader.add(samples[i], references[i], model ? model->run(samples[i]) : simulated[i],
               text("checked sample {}", i + 1));
  return grader.changed();
}

}  // namespace octile
