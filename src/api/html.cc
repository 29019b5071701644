#include "octile/html.h"

#include <algorithm>
#include <unordered_map>

#include "api/compare.h"
#include "api/result.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "calibrate/sample_sizes.h"
#include "emit/emit.h"
#include "io/mapped_weights.h"
#include "io/onnx.h"
#include "report/html.h"
#include "verify/compare/latency.h"

namespace octile {
namespace {

void check_sample_count(std::size_t samples) {
  if (samples > kMostHtmlSamples) fail_input("a report shows at most {} samples, not {}", kMostHtmlSamples, samples);
}

Reading read_with_shapes(Graph& graph) {
  infer_shapes(graph);
  return read_model(graph, BlockScales::skip);
}

/// A compiled model's graph is still float, and only the plan knows what the compiler made of each node.
void take_decisions(const Plan& plan, Reading& reading) {
  std::unordered_map<std::string_view, const Decision*> by_node;
  for (const Decision& decision : plan.decisions) by_node[decision.node] = &decision;
  for (Decision& decision : reading.plan.decisions) {
    if (const auto found = by_node.find(decision.node); found != by_node.end()) decision = *found->second;
  }
}

void measure(const ResultState& result, Monitor& monitor, Comparison& comparison) {
  if (result.artifact.compiled)
    return monitor.note(result.target.runtime.title + " places the quantizers itself, so layers were not measured");
  std::vector<Sample> samples;
  for (const KeptSample& kept : result.statistics.kept) samples.push_back(kept.sample);
  if (samples.empty()) return monitor.note("there were no samples, so layers were not measured");
  if (std::ranges::any_of(files_behind(result.prepared), &FileWatch::changed)) {
    return monitor.warn("the report has no figures for layers: they need the float model, which changed after the run");
  }
  const Options& options = result.options;
  const SessionSettings session{
      .threads = allowed_threads(options), .op_libraries = options.op_library, .stop = monitor.stop_token()};
  MemoryNeeds needs = needs_on(result.prepared, samples.front(), session, allowed_memory(options), monitor);
  needs.fixed += 2 * result.report.bytes;
  if (needs.least() > allowed_memory(options)) {
    return monitor.warn(text("the report has no figures for layers: measuring them needs about {} of memory",
                             size_text(needs.least())));
  }
  Resources resources = choose_resources(needs, options, monitor.stop_token());
  resources.session.limit = {options.sample_timeout.value_or(kDefaultSampleSeconds), &monitor};
  Graph quantized = with_float_ends(result.artifact.graph);
  if (result.report.verification && result.report.verification->timing) {
    SessionSettings settings = resources.session;
    settings.threads = result.report.verification->timing->threads;
    comparison.operators =
        time_operators(backend_for(result.target), result.prepared, quantized, samples.front(), settings, monitor);
  }
  // The report should take less time than the result did. `compare` measures for longer.
  constexpr std::size_t kRunsForSample = 12, kFewestSamples = 2;
  const Effort effort = options.effort == Effort::thorough ? Effort::thorough : Effort::quick;
  const std::size_t affordable = affordable_runs(result.prepared, samples.front(), effort) / kRunsForSample;
  samples.resize(std::min(samples.size(), std::max(affordable, kFewestSamples)));
  study_layers(result.prepared, std::move(quantized), samples, effort,
               result.plan.equalisation.empty() ? Equalised::no : Equalised::likely, resources, monitor, comparison);
  require_unchanged(result.prepared);
}

}  // namespace

std::string to_html(const Result& result, const Control& control, std::size_t samples) {
  check_sample_count(samples);
  const ResultState& state = result.state();
  Monitor monitor(control);
  Comparison comparison;
  measure(state, monitor, comparison);
  const std::vector<ChangedSample> changed =
      samples > 0 ? changed_samples(state, samples, monitor) : std::vector<ChangedSample>();
  comparison.notes = monitor.notes();
  comparison.warnings = monitor.warnings();
  Graph graph = state.artifact.graph;
  Reading reading = read_with_shapes(graph);
  if (state.artifact.compiled) take_decisions(state.plan, reading);
  return html_page(graph, reading, comparison, &state.report, changed);
}

std::string to_html(const Comparison& comparison, std::size_t samples) {
  check_sample_count(samples);
  if (comparison.state == nullptr) fail_input("this comparison holds no model. Pass one that `compare` returned");
  Graph graph = comparison.state->quantized;
  const Reading reading = read_with_shapes(graph);
  std::vector<ChangedSample> changed = comparison.state->changed;
  changed.resize(std::min(changed.size(), samples));
  std::string page = html_page(graph, reading, comparison, nullptr, changed);
  require_unchanged(graph);
  return page;
}

void save_html(std::string_view page, const std::filesystem::path& path) {
  check_side_output("the report", path);
  write_file(path, page);
}

}  // namespace octile
