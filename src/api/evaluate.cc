#include "api/evaluate.h"

#include <algorithm>
#include <memory>
#include <set>

#include "api/evaluate_stream.h"
#include "api/memory.h"
#include "backends/saved.h"
#include "base/fail.h"
#include "base/text.h"
#include "calibrate/budget.h"
#include "calibrate/sample_sizes.h"
#include "feed/decoding.h"
#include "feed/feeds.h"
#include "io/onnx.h"
#include "judge/findings.h"
#include "judge/labels/labels.h"
#include "judge/tally.h"
#include "octile/run_files.h"
#include "options/check.h"
#include "prepare/prepare.h"

namespace octile {
namespace {

SessionSettings evaluation_settings(const Options& options, Monitor& monitor) {
  return {.threads = allowed_threads(options),
          .op_libraries = options.op_library,
          .stop = monitor.stop_token(),
          .limit = {options.sample_timeout.value_or(kDefaultSampleSeconds), &monitor}};
}

/// Sums up several results as the samples go by.
class Scoreboard {
 public:
  Scoreboard(const Graph& floats, const Judge& judge, std::size_t results, const EvaluationStream& stream,
             const Options& options, Monitor& monitor)
      : judge_(judge),
        metric_(judging::true_metric(
            {floats, judge, options, results + 1, stream.available(), stream.reads_all(), monitor})) {
    for (std::size_t i = 0; i < results; ++i) tallies_.emplace_back(judge);
  }

  /// The float model's outputs come first.
  void add(const AnsweredFeed& feed, std::span<const Outputs> outputs) {
    for (std::size_t i = 0; i < tallies_.size(); ++i) tallies_[i].add(feed.sample, outputs.front(), outputs[i + 1]);
    rows_ += feed.subjects.size();
    if (!metric_) return;
    std::vector<Outputs> floats;
    for (const Outputs& each : outputs) {
      judging::Findings::Pair pair = judge_.findings().paired(outputs.front(), each);
      if (!pair.fits) fail_input("the outputs for {} have another form than those for the first samples", feed.label);
      floats.push_back(std::move(pair.measured));
    }
    metric_->add({feed.sample, feed.subjects, floats});
  }

  /// As soon as the metric is known, so that a long run is not wasted.
  void check_droppable() const {
    if (metric_) return;
    ModelEvaluation so_far{.agreement = tallies_.front().figure()};
    lead_with_agreement(so_far);
    require_droppable(so_far);
  }

  Evaluation finish() {
    Evaluation evaluation{.task = std::string(name_of(judge_.task())), .labelled = metric_ != nullptr};
    evaluation.results = metric_ ? metric_->finish() : std::vector<ModelEvaluation>(tallies_.size());
    evaluation.samples = metric_ ? metric_->samples() : rows_;
    for (std::size_t i = 0; i < tallies_.size(); ++i) {
      ModelEvaluation& result = evaluation.results[i];
      result.agreement = tallies_[i].figure();
      result.sqnr_db = tallies_[i].sqnr_db();
      if (!metric_) lead_with_agreement(result);
    }
    return evaluation;
  }

 private:
  static void lead_with_agreement(ModelEvaluation& result) {
    const TaskFigure& figure = result.agreement;
    if (figure.samples == 0) fail_input("no output of the model holds numbers, so there is nothing to evaluate");
    result.metric = figure.metric;
    result.unit = figure.unit;
    result.float_value = figure.metric == "cosine" ? 1 : 100;
    result.value = figure.value;
    result.interval = {figure.interval.low - result.float_value, figure.interval.high - result.float_value};
    result.drop = result.float_value - result.value;
  }

  Judge judge_;
  std::unique_ptr<judging::TrueMetric> metric_;
  std::vector<Tally> tallies_;
  std::size_t rows_ = 0;
};

void require_room(const Graph& floats, const Sample& sample, std::size_t results, const Options& options,
                  Monitor& monitor) {
  if (!options.max_memory) return;
  const MemoryNeeds one = needs_on(floats, sample, evaluation_settings(options, monitor), *options.max_memory, monitor);
  const std::uint64_t needed = one.least() + results * (one.each_worker + floats.facts.stored_bytes);
  if (needed <= *options.max_memory) return;
  fail_limit("holding {} at once takes about {}, over --max-memory {}. Raise it, or evaluate fewer results at a time",
             counted(results + 1, "model"), size_text(needed), size_text(*options.max_memory));
}

/// A list of classes shows that a vector which looked like features holds class scores.
Judge judge_for(const Graph& floats, EvaluationStream& stream, const Options& options, Monitor& monitor) {
  Judge found = stream.judge(floats, options.task);
  const bool unsure = options.task == Task::automatic && (found.task() == Task::embed || found.task() == Task::signal);
  if (!unsure || options.labels.empty() || floats.value(floats.outputs().front()).rank() != 2) return found;
  monitor.note("the outputs were taken for class scores, since there are labels");
  return stream.judge(floats, Task::classify);
}

Evaluation evaluate_runners(const Graph& floats, const std::vector<const Runner*>& results, const Data& data,
                            const Options& options, Monitor& monitor) {
  const Session exact(floats, evaluation_settings(options, monitor));
  EvaluationStream stream(floats, exact, data, options, monitor);
  require_room(floats, stream.first_sample(), results.size(), options, monitor);
  Graph shaped = floats;
  infer_shapes(shaped);
  Scoreboard board(floats, judge_for(shaped, stream, options, monitor), results.size(), stream, options, monitor);
  std::optional<Decoder> decoder;
  Stage stage(monitor, "Evaluating", stream.chosen().value_or(0), "sample");
  for (bool first = true; const std::optional<AnsweredFeed> feed = stream.next(); first = false) {
    std::vector<Outputs> outputs = {feed->reference};
    if (first) decoder = stepwise_decoder(floats, exact, feed->whole, feed->reference);
    for (const Runner* result : results)
      outputs.push_back(feed->without_filling(Stepwise(*result, decoder).run(feed->whole)));
    board.add(*feed, outputs);
    if (first && options.max_drop) board.check_droppable();
    stage.advance(feed->samples_ended);
  }
  return board.finish();
}

std::string shortfall_of(const Evaluation& evaluation, double max_drop) {
  std::vector<std::string> misses;
  for (const ModelEvaluation& result : evaluation.results) {
    // A drop of exactly the limit may be a rounding error over it.
    if (result.drop <= max_drop + 1e-9) continue;
    misses.push_back(
        text("'{}' takes {} from {:.6g} to {:.6g}", result.model, result.metric, result.float_value, result.value));
  }
  return misses.empty() ? "" : text("--max-drop {} is missed: {}", max_drop, joined(misses, "; "));
}

}  // namespace

void require_droppable(const ModelEvaluation& evaluation) {
  if (evaluation.unit != "dB" || evaluation.float_value < kUnchangedDb) return;
  fail_input("--max-drop needs a metric that the float model has a value of, and its {} against itself is endless. {}",
             evaluation.metric,
             evaluation.agreement.name == "image" ? "Give reference images with --labels, or quantize with --min-sqnr"
                                                  : "Name the task with --task, or quantize with --min-sqnr");
}

ModelEvaluation evaluate_graph(const Graph& floats, const Runner& result, const Data& data, const Options& options,
                               Monitor& monitor) {
  Options reading = options;
  reading.max_memory.reset();
  reading.max_drop.reset();
  return evaluate_runners(floats, {&result}, data, reading, monitor).results.front();
}

Evaluation evaluate(const ModelSource& float_model, const std::vector<ModelSource>& results, const Data& data,
                    const Options& options, const Control& control) {
  check_options(options, Command::evaluate);
  if (results.empty()) fail_input("there is no result to evaluate. Name at least one after the float model");
  if (data.empty()) fail_input("evaluating needs samples to run the models on. Give --data");
  const PeakWatch peak;
  Monitor monitor(control);
  add_options(*monitor.files(), options);
  std::optional<Stage> loading(std::in_place, monitor, "Loading");
  Graph floats = read_onnx(float_model, monitor);
  make_runnable(floats, monitor);
  loading.reset();
  Options reading = options;
  reading.samples = options.samples.value_or(kAllSamples);
  const Data feeds =
      feeds_for(data, {floats, float_model.path, reading, evaluation_settings(options, monitor), monitor}, Steps::none);
  loading.emplace(monitor, "Loading");
  std::vector<std::unique_ptr<SavedResult>> saved;
  std::vector<std::unique_ptr<LoadedModel>> loaded;
  std::vector<const Runner*> runners;
  for (const ModelSource& result : results) {
    saved.push_back(std::make_unique<SavedResult>(result, floats, monitor));
    runners.push_back(loaded.emplace_back(saved.back()->load(evaluation_settings(options, monitor))).get());
  }
  loading.reset();

  Evaluation evaluation = evaluate_runners(floats, runners, feeds, options, monitor);
  monitor.files()->require_unchanged();
  // Exporters give every model one name, and then only the folders tell them apart.
  std::set<std::string> names = {floats.facts.label};
  for (const auto& result : saved) names.insert(result->label());
  const auto name_for = [&](const ModelSource& model, const std::string& label) {
    return names.size() > saved.size() || model.path.empty() ? label : utf8(model.path);
  };
  evaluation.float_model = name_for(float_model, floats.facts.label);
  for (std::size_t i = 0; i < results.size(); ++i) {
    evaluation.results[i].model = name_for(results[i], saved[i]->label());
    evaluation.results[i].runtime = loaded[i]->runtime();
  }
  if (options.max_drop) evaluation.shortfall = shortfall_of(evaluation, *options.max_drop);
  peak.warn_if_over(options.max_memory, monitor);
  evaluation.notes = monitor.notes();
  evaluation.warnings = monitor.warnings();
  return evaluation;
}

}  // namespace octile
