#include "verify/verifier.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/platform/system.h"
#include "feed/decoding.h"

namespace octile {

std::unique_ptr<LoadedModel> load_float_model(const Graph& model, RuntimeFacts& runtime, const SessionSettings& session,
                                              Monitor& monitor) {
  try {
    return backend_for(runtime).load(model, session);
  } catch (const Error& error) {
    if (!runtime.runs_here || error.kind() != ErrorKind::input) throw;
    const RuntimeFacts refusing = std::exchange(runtime, {});
    std::unique_ptr<LoadedModel> loaded = backend_for(runtime).load(model, session);
    monitor.warn(text("{} does not take even the float model, so the result was checked on {} and not timed. {}",
                      refusing.title, loaded->runtime(), error.what()));
    return loaded;
  }
}

void note_narrowing(const Judge& judge, const Sample& sample, const Outputs& reference, double in_float32,
                    const LoadedModel& by_default, const Timing& timing, Monitor& monitor) {
  constexpr double kNoticeableDb = 3, kHarmlessDb = 35;
  const double held = decibels(1, in_float32);
  const double narrowed = decibels(1, judge.loss(sample, reference, by_default.run(sample)));
  if (narrowed > std::min(held - kNoticeableDb, kHarmlessDb)) return;
  monitor.note(
      text("fidelity was measured with the result's float parts in float32. {} computes them in {} by "
           "default, which lowers one sample from {:.1f} to {:.1f} dB on the task's loss",
           by_default.runtime(), timing.float_type, held, narrowed));
}

Verifier::Verifier(const Graph& model, std::vector<Sample> samples, VerifySettings settings, Monitor& monitor)
    : model_(model), samples_(std::move(samples)), settings_(std::move(settings)), monitor_(monitor) {
  if (const std::string absence = backend_for(settings_.runtime).absence(); !absence.empty()) {
    monitor_.warn(text("{} {}, so the result was checked on ONNX Runtime and not timed. Run 'pip install {} --upgrade'",
                       settings_.runtime.title, absence, settings_.runtime.name));
    settings_.runtime = {};
  }
  if (settings_.in_parts) {
    floats_in_parts_ = run_in_parts(model_, samples_, backend_for(settings_.runtime), settings_.session, monitor_);
    reference_ = std::move(floats_in_parts_.outputs);
    judge_.emplace(model_, settings_.task, samples_, reference_);
    return;
  }
  if (settings_.interleave) return;
  const Stage stage(monitor_, "Verifying");
  if (Contestant floats = run_float(); timer_) timer_->time_float(std::move(floats));
  platform::trim_heap();
}

Contestant Verifier::contestant(const Graph& graph) const {
  return {
      [this, &graph](Floats floats) { return backend_for(settings_.runtime).load(graph, settings_.session, floats); }};
}

void Verifier::run_samples(const Contestant& contestant, std::optional<Timer::Side> side,
                           const std::optional<Decoder>& decoder,
                           const std::function<bool(std::size_t, Outputs)>& take) {
  // One run to warm up and three to compare. A run is timed only while it has the machine to itself.
  constexpr std::size_t kTimedRuns = 4;
  const LoadedModel& model = *contestant.loaded;
  // Memory was planned for samples of one size.
  const bool alike = std::ranges::all_of(samples_, [&](const Sample& each) { return same_shapes(each, samples_[0]); });
  const std::size_t workers = alike && model.is_reentrant() ? settings_.workers : 1;
  const bool may_time = timer_ && side && !decoder;
  for (std::size_t next = 0; next < samples_.size();) {
    monitor_.check();
    const bool timed = may_time && (next < kTimedRuns || workers == 1);
    std::vector<Outputs> outputs(timed ? 1 : std::min(workers, samples_.size() - next));
    parallel_for(outputs.size(), settings_.workers, [&](std::size_t i) {
      const Sample& sample = samples_[next + i];
      outputs[i] = timed ? timer_->run(*side, contestant, sample) : Stepwise(model, decoder).run(sample);
    });
    for (Outputs& each : outputs) {
      if (!take(next++, std::move(each))) return;
    }
  }
}

Contestant Verifier::run_float() {
  Contestant floats = contestant(model_);
  floats.loaded = load_float_model(model_, settings_.runtime, settings_.session, monitor_);
  if (settings_.runtime.runs_here) {
    const TimingSettings timing{settings_.session.threads, settings_.timing_seconds,
                                backend_for(settings_.runtime).default_float_type()};
    timer_.emplace(model_, samples_.front(), timing, monitor_);
  }
  std::size_t bytes = 0;
  run_samples(floats, Timer::kFloat32, std::nullopt, [&](std::size_t, Outputs outputs) {
    for (const Tensor& output : outputs) bytes += output.bytes().size();
    reference_.push_back(std::move(outputs));
    return bytes < room_for_references(settings_.spare);
  });
  samples_.resize(reference_.size());
  judge_.emplace(model_, settings_.task, samples_, reference_);
  decoder_ = stepwise_decoder(model_, *floats.loaded, samples_.front(), reference_.front());
  return floats;
}

Verification Verifier::check_in_parts(const Graph& quantized) const {
  const RunInParts result =
      run_in_parts(quantized, samples_, backend_for(settings_.runtime), settings_.session, monitor_);
  Verification verification = compare(result.outputs);
  verification.runtime = result.runtime;
  monitor_.note("the models were checked a part at a time, on whole prompts, and each time is the sum of the parts'");
  if (!settings_.runtime.runs_here) return verification;
  verification.float_ms = 1000 * floats_in_parts_.seconds;
  verification.quantized_ms = 1000 * result.seconds;
  Timing& timing = verification.timing.emplace(
      Timing{.threads = settings_.session.threads, .inputs = sizes_of(model_, samples_.front()), .rounds = 1});
  if (floats_in_parts_.step_seconds && result.step_seconds)
    timing.decoding = {1000 * *floats_in_parts_.step_seconds, 1000 * *result.step_seconds, result.cached_tokens};
  return verification;
}

Verification Verifier::check(const Graph& quantized, bool changed) {
  if (settings_.in_parts) return check_in_parts(quantized);
  const Stage stage(monitor_, "Verifying");
  Contestant floats = settings_.interleave ? run_float() : Contestant();
  Contestant result = contestant(quantized);
  constexpr std::size_t kSlowToLoadNodes = 100;
  const bool once =
      settings_.load_once && changed && timer_ && timer_->narrows() && quantized.node_limit() > kSlowToLoadNodes;
  if (once) {
    result.loaded_with = Floats::runtime_default;
    monitor_.note(text("the result was checked as {} loads it by default, with its float parts in {}",
                       settings_.runtime.title, backend_for(settings_.runtime).default_float_type()));
  }
  try {
    result.loaded = result.load(result.loaded_with);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    fail_internal("the quantized model does not load, so it was not kept. Excluding the node named here may help. {}",
                  error.what());
  }
  Grader grader(*judge_);
  double first_loss = 0;
  run_samples(result, changed ? std::optional(Timer::kQuantized) : std::nullopt, changed ? decoder_ : std::nullopt,
              [&](std::size_t i, const Outputs& measured) {
                const double loss = grader.add(samples_[i], reference_[i], measured);
                if (i == 0) first_loss = loss;
                return true;
              });
  Verification verification = grader.verification();
  verification.runtime = result.loaded->runtime();
  verification.integer_layers_run = result.loaded->integer_layers();
  if (!timer_) return verification;

  if (!changed) result = {};
  const std::unique_ptr<LoadedModel> timed = floats.loaded ? timer_->time_both(std::move(floats), std::move(result))
                                                           : timer_->time_quantized(std::move(result));
  timer_->report(verification);
  if (timed && timer_->narrows() && !once)
    note_narrowing(*judge_, samples_[0], reference_[0], first_loss, *timed, *verification.timing, monitor_);
  return verification;
}

Verification Verifier::compare(const std::vector<Outputs>& measured) const {
  Grader grader(*judge_);
  for (std::size_t i = 0; i < samples_.size(); ++i) grader.add(samples_[i], reference_[i], measured[i]);
  return grader.verification();
}

}  // namespace octile
