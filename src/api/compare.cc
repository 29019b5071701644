#include "api/compare.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <utility>

#include "api/job.h"
#include "backends/saved.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/source.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "judge/fidelity.h"
#include "options/check.h"
#include "plan/metadata.h"
#include "verify/compare/latency.h"

namespace octile {
namespace {

constexpr std::size_t kMostKept = 32;
constexpr std::size_t kMostKeptBytes = 64'000'000;
constexpr double kTimingSeconds = 0.4;
constexpr int kMostTimings = 500;

std::size_t count_quantizing_nodes(const Graph& graph) {
  std::size_t count = 0;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    count += node.op.find("uantize") != std::string::npos || node.op.starts_with("QLinear") || node.op == "MatMulNBits";
  }
  return count;
}

/// Holds an even spread of a stream of unknown length.
class Spread {
 public:
  explicit Spread(std::size_t most) : most_(most) {}

  void offer(const Sample& sample) {
    if (seen_++ % stride_ != 0) return;
    if (samples_.size() == most_) {
      for (std::size_t i = 2; i < most_; i += 2) samples_[i / 2] = std::move(samples_[i]);
      samples_.resize((most_ + 1) / 2);
      stride_ *= 2;
      if ((seen_ - 1) % stride_ != 0 || samples_.size() == most_) return;
    }
    samples_.push_back(sample);
  }
  const std::vector<Sample>& samples() const { return samples_; }

 private:
  std::size_t most_;
  std::size_t seen_ = 0;
  std::size_t stride_ = 1;
  std::vector<Sample> samples_;
};

/// The feeds of a source, one at a time.
class Feeds {
 public:
  Feeds(std::unique_ptr<Source> source, Monitor& monitor) : source_(std::move(source)), monitor_(monitor) {}

  /// Null at the end.
  const Sample* current() {
    while (next_ == loaded_.size()) {
      monitor_.check();
      const std::optional<Item> item = source_->next();
      if (!item) return nullptr;
      loaded_ = item->load();
      next_ = 0;
      if (!loaded_.empty()) samples_ += item->samples;
    }
    return &loaded_[next_];
  }
  void advance() { ++next_; }
  std::size_t samples_read() const { return samples_; }
  const Source& source() const { return *source_; }

 private:
  std::unique_ptr<Source> source_;
  Monitor& monitor_;
  std::vector<Sample> loaded_;
  std::size_t next_ = 0;
  std::size_t samples_ = 0;
};

double milliseconds_of(const Session& session, const Sample& sample) {
  const auto start = std::chrono::steady_clock::now();
  session.feed(sample);
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// Streams every sample through both models as they really run, then times them in turns.
Verification compare_outputs(Job& job, const SavedResult& saved, Feeds& feeds, Spread& kept,
                             const SessionSettings& settings) {
  Stage stage(job.monitor, "Comparing", feeds.source().chosen().value_or(0), "sample");
  const Session exact(job.original, settings);
  const Graph& quantized = *saved.graph();
  SessionSettings faithful = settings;
  faithful.literal = !saved.runtime().runs_here;
  std::optional<Session> rounded(std::in_place, quantized, faithful);
  Fidelity fidelity(job.graph());
  for (std::size_t shown = 0; const Sample* sample = feeds.current(); feeds.advance()) {
    fidelity.add(exact.run(*sample), rounded->run(*sample));
    kept.offer(*sample);
    stage.advance(feeds.samples_read() - std::exchange(shown, feeds.samples_read()));
  }
  if (faithful.literal) rounded.emplace(quantized, settings);
  double float_ms = INFINITY;
  double quantized_ms = INFINITY;
  for (int i = 0; i == 0 || (i < kMostTimings && (float_ms + quantized_ms) * i < 1000 * kTimingSeconds); ++i) {
    job.monitor.check();
    float_ms = std::min(float_ms, milliseconds_of(exact, kept.samples().front()));
    quantized_ms = std::min(quantized_ms, milliseconds_of(*rounded, kept.samples().front()));
  }
  return {.runtime = "ONNX Runtime " + onnxruntime_version(),
          .samples = feeds.samples_read(),
          .outputs = fidelity.outputs(),
          .sqnr_db = fidelity.sqnr_db(),
          .float_ms = float_ms,
          .quantized_ms = quantized_ms};
}

std::size_t samples_to_keep(const Job& job, const Sample& first) {
  std::size_t bytes = 1;
  for (const auto& [name, tensor] : first) bytes += tensor.bytes().size();
  const std::size_t fitting = std::min<std::uint64_t>(kMostKeptBytes, job.resources.spare / 2) / bytes;
  return std::clamp<std::size_t>(std::min(fitting, affordable_runs(job.graph(), first, Effort::standard) / 12), 1,
                                 kMostKept);
}

void warn_of_poor_outputs(const Comparison& comparison, Monitor& monitor) {
  std::vector<std::string> worst;
  for (const LayerHarm& layer : comparison.worst_layers) worst.push_back(layer.node);
  worst.resize(std::min<std::size_t>(worst.size(), 3));
  const std::string cause = worst.empty() ? "" : text(". The most harmful layers are {}", listed(worst));
  for (const OutputFidelity& output : comparison.verification.outputs) {
    if (output.sqnr_db < kPoorDb && output.sqnr_db <= comparison.verification.sqnr_db) {
      return monitor.warn(
          text("output '{}' has only {:.1f} dB of signal over error{}", output.name, output.sqnr_db, cause));
    }
  }
  for (const OutputFidelity& output : comparison.verification.outputs) {
    if (!output.worst_part.empty() && output.worst_part_db < kPoorPartDb) {
      return monitor.warn(text("the part '{}' of output '{}' has only {:.1f} dB of signal over error{}",
                               output.worst_part, output.name, output.worst_part_db, cause));
    }
  }
}

}  // namespace

Comparison compare(const ModelSource& float_model, const ModelSource& quantized_model, const Data& data,
                   const Options& options, const Control& control) {
  check_options(options, Command::compare);
  if (data.empty()) fail_input("comparing needs samples to run both models on. Give --data");
  Job job(float_model, options, control);
  const SavedResult saved(quantized_model, job.original, job.monitor);
  if (saved.graph() == nullptr) fail_input("'{}' is not ONNX. Give the ONNX form of the result", saved.label());
  const auto state = std::make_shared<const ComparisonState>(ComparisonState{*saved.stored()});
  Graph quantized = *saved.graph();
  if (count_quantizing_nodes(job.original) > count_quantizing_nodes(quantized)) {
    job.monitor.warn(text("'{}' is more quantized than '{}'. Name the float model first", job.original.facts.label,
                          quantized.facts.label));
  }

  Feeds feeds(open_source(data, job.graph(), options, job.monitor, &job.original), job.monitor);
  const Sample* first = feeds.current();
  if (first == nullptr) fail_input("the data holds no sample that could be read. Give --data at least one");
  // The second model is loaded beside the first.
  const MemoryNeeds second = estimate_memory(job.graph(), first, 0);
  job.fit_in_memory(first, {.more = second.each_worker + 2 * quantized.facts.stored_bytes, .checks = true});
  SessionSettings settings = job.resources.session;
  settings.threads = job.resources.threads;

  Spread kept(samples_to_keep(job, *first));
  Comparison comparison{.float_model = job.original.facts.label,
                        .quantized_model = quantized.facts.label,
                        .float_bytes = job.original.facts.stored_bytes,
                        .bytes = quantized.facts.stored_bytes,
                        .verification = compare_outputs(job, saved, feeds, kept, settings),
                        .state = state};
  platform::trim_heap();
  comparison.operators =
      time_operators(saved.backend(), job.original, quantized, kept.samples().front(), settings, job.monitor);
  const Equalised equalised = stored_decisions(quantized).target.empty() ? Equalised::possibly : Equalised::likely;
  study_layers(job.graph(), std::move(quantized), kept.samples(), Effort::standard, equalised, job.resources,
               job.monitor, comparison);

  if (const std::size_t all = feeds.source().available().value_or(0); !options.samples && all > kDefaultSamples)
    job.monitor.note(text("{} of {} samples were used; --samples all takes all", feeds.samples_read(), all));
  warn_of_poor_outputs(comparison, job.monitor);
  job.monitor.files()->require_unchanged();
  job.warn_if_over_limit();
  comparison.notes = job.monitor.notes();
  comparison.warnings = job.monitor.warnings();
  return comparison;
}

}  // namespace octile
