#include "octile/quantize.h"

#include <algorithm>

#include "api/compress.h"
#include "api/deliver.h"
#include "api/gather.h"
#include "base/fail.h"
#include "base/text.h"
#include "calibrate/choose.h"
#include "calibrate/derive.h"
#include "calibrate/requests.h"
#include "emit/tables/table.h"
#include "graph/order.h"
#include "options/check.h"
#include "plan/speed.h"
#include "plan/structure.h"
#include "refine/refine.h"

namespace octile {
namespace {

KeepLimits keep_limits(Effort effort) {
  if (effort == Effort::quick) return {.most = 8, .fewest = 1, .bytes = 8'000'000};
  if (effort == Effort::standard) return {.most = 128, .fewest = 4, .bytes = 80'000'000};
  return {.most = 512, .fewest = 8, .bytes = 400'000'000};
}

void check_has_ranges(const Options& options, const Data& data) {
  if (options.mode > Mode::fixed || !data.empty() || !options.stats.empty() || !options.ranges.empty()) return;
  fail_input(
      "fixed ranges need samples. Give --data or --stats, or choose a --mode that needs none: dynamic, weights8 or "
      "weights4");
}

/// A language model's outlying channels show on any tokens, and a dynamic range never clips, so random tokens are
/// enough to refine with. Empty for other models.
Data random_tokens(Job& job) {
  constexpr std::size_t kTokens = 2048;
  constexpr std::int64_t kLeastVocabulary = 1024;
  const Graph& graph = job.graph();
  const bool has_vocabulary = std::ranges::any_of(ordered_nodes(graph), [&](NodeId id) {
    return is_embedding(graph, graph.node(id)) &&
           graph.constant(graph.node(id).input(0))->shape()[0] >= kLeastVocabulary;
  });
  if (job.options.mode != Mode::dynamic || job.options.effort == Effort::quick || job.options.no_verify ||
      !job.options.stats.empty() || !job.options.input.empty() || !has_vocabulary)
    return {};
  std::vector<Sample> samples;
  for (std::size_t tokens = 0; tokens < kTokens;) {
    std::size_t longest = 16;
    for (const auto& entry : samples.emplace_back(synthetic_sample(graph, {}, tokens)))
      longest = std::max(longest, entry.second.size());
    tokens += longest;
  }
  job.monitor.note("there was no data, so random tokens steered the refinements; real text does better");
  return Data(std::move(samples));
}

Ranges imported_ranges(Job& job) {
  if (job.options.ranges.empty()) return {};
  Ranges ranges = read_table(job.options.ranges);
  std::erase_if(ranges, [&](const auto& entry) { return job.graph().find_value(entry.first) == kNone; });
  if (ranges.empty()) {
    fail_input("'{}' names no tensor of '{}'. Give a table made for this model", utf8(job.options.ranges),
               job.original.facts.label);
  }
  job.monitor.note(text("{} came from '{}'", counted(ranges.size(), "range"), utf8(job.options.ranges)));
  return ranges;
}

std::vector<TapRequest> taps_for(const Job& job, const Choices& choices, const RangeChooser& chooser) {
  const Graph& graph = job.graph();
  const bool refines = job.options.effort != Effort::quick;
  const bool histograms = chooser.needs_histograms() || (refines && job.options.method == Method::automatic);
  // nncase places quantizers itself, and needs a range wherever it does.
  std::vector<TapRequest> requests = job.target.runtime.compiles ? requests_for_everything(graph)
                                                                 : requests_for(graph, job.target, choices, histograms);
  for (TapRequest& request : requests) {
    // Equalising a residual stream changes the convolutions' outputs that are added to it.
    const Node* maker = graph.producer(request.value);
    if (refines && !request.channel_axis && maker != nullptr && (maker->is("Conv") || maker->is("Relu")))
      request.channel_axis = 1;
  }
  return requests;
}

/// Ranges, and the choices that follow from the statistics without another run of the model.
Draft first_draft(Job& job, Choices choices, const RangeChooser& chooser, const StatisticsData& statistics,
                  const Sizes& sizes) {
  const Stage stage(job.monitor, "Planning");
  Draft draft{.graph = job.graph(), .choices = std::move(choices)};
  const Graph& graph = draft.graph;
  draft.ranges = chooser.choose_all(graph, statistics, job.resources.threads);
  spare_untaken_branches(graph, statistics, draft.choices);
  if (job.target.fully_integer && !job.options.quantize_all) {
    const auto range_of = [&](ValueId id) {
      const auto found = draft.ranges.find(graph.value(id).name());
      return found != draft.ranges.end() ? std::optional(found->second) : std::nullopt;
    };
    spare_unlike_ranges(graph, range_of, draft.choices);
  }
  place_measured(draft, job.target);
  if (job.options.mode != Mode::dynamic)
    spare_slow_layers(graph, job.target, SpeedModel(graph, job.target, sizes), draft.choices, job.monitor);
  measure_weights(draft, job.resources.threads, job.monitor);
  return draft;
}

}  // namespace

Result quantize(const ModelSource& model, const Data& data, const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  check_options_for_data(options, !data.empty());
  check_has_ranges(options, data);
  Job job(model, options, control);
  return quantize_job(job, data);
}

Result quantize_job(Job& job, const Data& data) {
  const Options& options = job.options;
  if (options.mode == Mode::weights8 || options.mode == Mode::weights4) return compress_weights(job, data);
  const std::shared_ptr<ResultState> result = start_result(job);

  Choices choices = first_choices(job.graph(), job.target, options, job.scopes);
  RangeChooser chooser(job.graph(), job.target, options, job.scopes);
  chooser.fix(imported_ranges(job));
  const bool compiled = job.target.runtime.compiles;
  job.backend->check(job.graph(), job.target, options, job.monitor);
  std::vector<TapRequest> requests = taps_for(job, choices, chooser);
  const std::vector<Derivation> derivations = thin_out(job.graph(), requests);
  const Data invented = data.empty() ? random_tokens(job) : Data();
  const Data& fed = invented.empty() ? data : invented;
  Gathered gathered =
      gather(job, fed, requests, keep_limits(compiled ? std::max(options.effort, Effort::standard) : options.effort));
  StatisticsData& statistics = gathered.statistics;
  derive(job.graph(), derivations, statistics, job.resources.threads);

  const Sizes sizes = measured_sizes(job.graph(), statistics);
  const double products = count_products(job.graph(), sizes);
  const std::size_t checked = samples_to_check(job, statistics.kept.size(), products);
  Delivery delivery(job, check_samples(statistics, checked), products);

  Draft draft = first_draft(job, std::move(choices), chooser, statistics, sizes);
  const RefineSettings settings{job.target,      options, chooser,      job.resources,
                                job.reference(), checked, !fed.empty(), !invented.empty()};
  const Refined refined = refine(draft, statistics, settings, job.monitor);

  const Placement placement = place_measured(draft, job.target);
  result->plan = make_plan(draft, placement, job.target);
  if (options.mode == Mode::dynamic) add_recurrent_cells(job, draft.graph, result->plan);
  if (invented.empty()) {
    result->report.samples = statistics.samples;
    result->report.samples_available = gathered.available;
  }
  result->report.refinements = refined.outcomes;
  result->report.worst_layers = refined.worst_layers;
  result->statistics = std::move(statistics);
  delivery.finish(std::move(draft.graph), *result, {refined.held_out, gathered.synthetic || !invented.empty()});
  result->statistics.kept.resize(std::min(checked, result->statistics.kept.size()));
  return Result(result);
}

}  // namespace octile
