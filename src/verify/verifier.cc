#include "verify/verifier.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/platform/system.h"

namespace octile {
namespace {

constexpr int kMostTimings = 2000;
// Reference outputs are held between the two models' runs.
constexpr std::size_t kMostReferenceBytes = 64'000'000;

/// The best time of a model on samples shaped like the first.
class Stopwatch {
 public:
  Stopwatch(const Runner& runner, const Sample& first) : runner_(runner), first_(first) {}

  Outputs run(const Sample& sample) {
    const auto start = std::chrono::steady_clock::now();
    Outputs outputs = runner_.run(sample);
    const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    spent_ += seconds;
    if (std::ranges::equal(sample, first_,
                           [](const auto& a, const auto& b) { return a.second.shape() == b.second.shape(); })) {
      best_ = std::min(best_, seconds);
    }
    return outputs;
  }

  void time_again() { run(first_); }
  double best() const { return best_; }
  double spent() const { return spent_; }

 private:
  const Runner& runner_;
  const Sample& first_;
  double best_ = std::numeric_limits<double>::infinity();
  double spent_ = 0;
};

}  // namespace

Verifier::Verifier(const Graph& model, std::vector<Sample> samples, VerifySettings settings, Monitor& monitor)
    : model_(model), samples_(std::move(samples)), settings_(std::move(settings)), monitor_(monitor) {
  if (!backend_for(settings_.runtime).installed()) {
    monitor_.warn(
        text("{} is not installed, so the result was checked on ONNX Runtime and not timed. Run 'pip install {}'",
             settings_.runtime.title, settings_.runtime.name));
    settings_.runtime = {};
  }
  if (settings_.interleave) return;
  const Stage stage(monitor_, "Verifying");
  run_float();
  platform::trim_heap();
}

bool Verifier::is_timed() const { return settings_.runtime.runs_here; }

std::unique_ptr<LoadedModel> Verifier::load(const Graph& graph) const {
  return backend_for(settings_.runtime).load(graph, settings_.session);
}

std::unique_ptr<LoadedModel> Verifier::run_float() {
  std::unique_ptr<LoadedModel> runner;
  try {
    runner = load(model_);
  } catch (const Error& error) {
    if (!is_timed() || error.kind() != ErrorKind::input) throw;
    const RuntimeFacts refusing = std::exchange(settings_.runtime, {});
    runner = load(model_);
    monitor_.warn(text("{} does not take even the float model, so the result was checked on {} and not timed. {}",
                       refusing.title, runner->runtime(), error.what()));
  }
  runtime_ = runner->runtime();
  Stopwatch watch(*runner, samples_.front());
  reference_.clear();
  for (std::size_t bytes = 0; reference_.size() < samples_.size() && bytes < kMostReferenceBytes;) {
    monitor_.check();
    for (const Tensor& output : reference_.emplace_back(watch.run(samples_[reference_.size()])))
      bytes += output.bytes().size();
  }
  samples_.resize(reference_.size());
  for (int i = 0; is_timed() && !settings_.interleave && i < kMostTimings && watch.spent() < settings_.timing_seconds;
       ++i)
    watch.time_again();
  float_seconds_ = watch.best();
  return runner;
}

Verification Verifier::check(const Graph& quantized) {
  const Stage stage(monitor_, "Verifying");
  const std::unique_ptr<LoadedModel> float_runner = settings_.interleave ? run_float() : nullptr;
  std::unique_ptr<LoadedModel> runner;
  try {
    runner = load(quantized);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    fail_internal("the quantized model does not load, so it was not kept. Excluding the node named here may help. {}",
                  error.what());
  }
  Stopwatch watch(*runner, samples_.front());
  Fidelity fidelity(model_);
  for (std::size_t i = 0; i < samples_.size(); ++i) {
    monitor_.check();
    fidelity.add(reference_[i], watch.run(samples_[i]));
  }
  Verification verification = summary(fidelity);
  if (!is_timed()) return verification;

  Stopwatch float_watch(float_runner ? *float_runner : *runner, samples_.front());
  const double allowed = settings_.timing_seconds * (float_runner ? 2 : 1);
  for (int i = 0; i < kMostTimings && watch.spent() + float_watch.spent() < allowed; ++i) {
    if (float_runner) float_watch.time_again();
    watch.time_again();
  }
  verification.float_ms = 1000 * std::min(float_seconds_, float_watch.best());
  verification.quantized_ms = 1000 * watch.best();
  verification.integer_layers_run = runner->integer_layers();
  return verification;
}

Verification Verifier::compare(const std::vector<Outputs>& measured) {
  if (reference_.empty()) run_float();
  Fidelity fidelity(model_);
  for (std::size_t i = 0; i < samples_.size(); ++i) fidelity.add(reference_[i], measured[i]);
  return summary(fidelity);
}

Verification Verifier::summary(const Fidelity& fidelity) const {
  return {
      .runtime = runtime_, .samples = samples_.size(), .outputs = fidelity.outputs(), .sqnr_db = fidelity.sqnr_db()};
}

}  // namespace octile
