#include "api/deliver.h"

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "emit/emit.h"
#include "emit/qoperator.h"
#include "io/onnx.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

void convert_ends(Job& job, Graph& quantized) {
  const std::vector<std::string> still_float = make_ends_integer(quantized);
  if (!still_float.empty()) {
    fail_input("--integer-io cannot be met: a float operator touches {}. Try --quantize-all, or cut that operator off",
               listed(still_float));
  }
  job.monitor.note("the scales and zero points of the integer inputs and outputs are in the model's metadata");
  if (job.options.no_verify) return;
  SessionSettings settings = job.resources.session;
  settings.literal = true;
  const Session loads(quantized, settings);
}

}  // namespace

std::shared_ptr<ResultState> start_result(Job& job) {
  return std::make_shared<ResultState>(
      ResultState{.options = job.options, .target = job.target, .prepared = job.graph()});
}

std::optional<Verifier> start_verifier(Job& job, const StatisticsData& statistics, std::size_t count, double products) {
  if (job.options.no_verify) return std::nullopt;
  // The parts of a concatenated output are found from shapes, and the model's identity must not depend on those.
  job.fingerprint();
  infer_shapes(job.original);
  std::vector<Sample> samples;
  for (std::size_t i = 0; i < std::min(count, statistics.kept.size()); ++i)
    samples.push_back(statistics.kept[i].sample);
  return std::optional<Verifier>(std::in_place, job.reference(), std::move(samples), verify_settings(job, products),
                                 job.monitor);
}

void deliver(Job& job, Graph equalised, std::optional<Verifier>& verifier, bool held_out, bool synthetic,
             ResultState& result) {
  result.plan.model = job.fingerprint();
  {
    const Stage stage(job.monitor, "Emitting");
    const std::int64_t opset = opset_for(result.plan, job.target);
    if (equalised.opset() < opset) convert_opset(equalised, opset, job.monitor);
    result.quantized = emit(std::move(equalised), result.plan, job.target);
    if (job.options.format == Format::qoperator) result.quantized = to_qoperator(std::move(result.quantized));
    platform::trim_heap();
  }
  if (verifier) {
    Verification& checked = result.report.verification.emplace(verifier->check(result.quantized));
    checked.held_out = held_out;
    checked.synthetic = synthetic;
  }
  if (job.options.integer_io) convert_ends(job, result.quantized);
  give_verdict(job, result);
}

}  // namespace octile
