// The first pass of `compare`: both models on every sample, on the result's own runtime.

#include <algorithm>
#include <utility>

#include "api/compare.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "feed/decoding.h"
#include "io/onnx.h"
#include "io/sample_shapes.h"
#include "octile/html.h"
#include "plan/metadata.h"
#include "plan/sizes.h"
#include "verify/verifier.h"

namespace octile {
namespace {

constexpr double kCompareTimingSeconds = 0.3;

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
  std::vector<Sample>& samples() { return samples_; }

 private:
  std::size_t most_;
  std::size_t seen_ = 0;
  std::size_t stride_ = 1;
  std::vector<Sample> samples_;
};

std::size_t bytes_of_feed(const Sample& sample) {
  std::size_t bytes = 1;
  for (const auto& [name, tensor] : sample) bytes += tensor.bytes().size();
  return bytes;
}

std::size_t samples_to_keep(const Job& job, const Sample& first) {
  constexpr std::size_t kMostKept = 32, kRunsForEachSample = 12;
  const std::size_t affordable = affordable_runs(job.graph(), first, Effort::standard) / kRunsForEachSample;
  return std::clamp<std::size_t>(
      std::min<std::size_t>(room_for_references(job.resources.spare) / bytes_of_feed(first), affordable), 1, kMostKept);
}

/// The first few feeds with the float model's outputs, from which the judge learns what those mean.
struct Opening {
  Opening(const Job& job, Feeds& feeds, const LoadedModel& floats) {
    constexpr std::size_t kStudied = 8;
    for (std::size_t bytes = 0; feeds.current() != nullptr; feeds.advance()) {
      if (samples.size() == kStudied || bytes > room_for_references(job.resources.spare)) break;
      labels.push_back(feeds.label());
      bytes += bytes_of_feed(samples.emplace_back(*feeds.current()));
      for (const Tensor& output : references.emplace_back(floats.run(samples.back()))) bytes += output.bytes().size();
    }
  }

  std::vector<Sample> samples;
  std::vector<Outputs> references;
  std::vector<std::string> labels;
};

bool is_the_float_model(Job& job, const Graph* quantized) {
  if (quantized == nullptr) return false;
  const std::vector<Decision> decisions = stored_decisions(*quantized).decisions;
  if (!decisions.empty())
    return std::ranges::all_of(decisions, [](const Decision& each) { return each.precision == Precision::floating; });
  return quantized->facts.stored_bytes == job.original.facts.stored_bytes &&
         fingerprint(*quantized) == job.fingerprint();
}

/// As the check of `quantize` takes, unless the user chose.
int comparing_threads(const Job& job, const Sample& sample) {
  if (job.options.threads) return job.resources.threads;
  const Graph shaped = with_shapes_of(job.graph(), sample);
  return threads_for_timing(count_products(shaped, estimate_sizes(shaped)), job.resources.threads);
}

}  // namespace

const Sample* Feeds::current() {
  while (next_ == loaded_.feeds.size()) {
    monitor_.check();
    const std::optional<Item> item = source_->next();
    if (!item) return nullptr;
    loaded_ = item->load_with_origins();
    label_ = item->label;
    next_ = 0;
    samples_ += loaded_.origins.size();
    for (const Origin& origin : loaded_.origins) rows_ += origin.rows;
  }
  return &loaded_.feeds[next_];
}

ComparedOutputs compare_outputs(Job& job, const SavedResult& saved, Feeds& feeds) {
  Stage stage(job.monitor, "Comparing", feeds.source().chosen().value_or(0), "sample");
  const Sample first = *feeds.current();
  ComparedOutputs compared{.runtime = saved.runtime(), .quantized = !is_the_float_model(job, saved.graph())};
  SessionSettings session = job.resources.session;
  session.threads = job.resources.threads;
  Contestant floats{[&](Floats type) { return backend_for(compared.runtime).load(job.original, session, type); }};
  Contestant result{[&](Floats type) {
    return saved.graph() != nullptr ? backend_for(compared.runtime).load(*saved.graph(), session, type)
                                    : saved.load(session, type);
  }};
  floats.loaded = load_float_model(job.original, compared.runtime, session, job.monitor);
  result.loaded = result.load(Floats::float32);

  Opening opening(job, feeds, *floats.loaded);
  const Judge judge(job.graph(), job.options.task, opening.samples, opening.references);
  // Each holds up to three small pictures.
  constexpr std::uint64_t kShownBytes = 1'500'000;
  Grader grader(judge, std::clamp<std::uint64_t>(job.resources.spare / 4 / kShownBytes, 1, kMostHtmlSamples));
  Spread kept(samples_to_keep(job, first));
  const std::optional<Decoder> decoder =
      stepwise_decoder(job.original, *floats.loaded, opening.samples[0], opening.references[0]);
  std::size_t shown = 0;
  const auto grade = [&](const Sample& sample, const Outputs& reference, const std::string& label) {
    kept.offer(sample);
    stage.advance(feeds.samples_read() - std::exchange(shown, feeds.samples_read()));
    return grader.add(sample, reference, Stepwise(*result.loaded, decoder).run(sample), label);
  };
  const double first_loss = grade(first, opening.references[0], opening.labels[0]);
  for (std::size_t i = 1; i < opening.samples.size(); ++i)
    grade(opening.samples[i], opening.references[i], opening.labels[i]);
  opening.samples.clear();
  opening.references.resize(1);
  for (; const Sample* sample = feeds.current(); feeds.advance())
    grade(*sample, floats.loaded->run(*sample), feeds.label());

  Verification& verification = compared.verification = grader.verification();
  verification.runtime = result.loaded->runtime();
  verification.samples = feeds.rows_read();
  verification.integer_layers_run = result.loaded->integer_layers();
  compared.kept = std::move(kept.samples());
  compared.changed = grader.changed();
  if (!compared.runtime.runs_here) return compared;

  if (const int threads = comparing_threads(job, first); std::exchange(session.threads, threads) != threads) {
    floats.loaded.reset();
    result.loaded.reset();
    platform::trim_heap();
  }
  Timer timer(job.original, first,
              {session.threads, kCompareTimingSeconds, backend_for(compared.runtime).default_float_type()},
              job.monitor);
  const std::unique_ptr<LoadedModel> timed =
      timer.time_both(std::move(floats), compared.quantized ? std::move(result) : Contestant());
  timer.report(verification);
  if (timed && timer.narrows())
    note_narrowing(judge, first, opening.references[0], first_loss, *timed, *verification.timing, job.monitor);
  return compared;
}

}  // namespace octile
