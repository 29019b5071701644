#include "api/compare.h"

#include <algorithm>
#include <utility>

#include "api/verdict.h"
#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "data/source.h"
#include "graph/order.h"
#include "options/check.h"
#include "plan/metadata.h"
#include "prepare/input_shapes.h"
#include "verify/compare/latency.h"

namespace octile {
namespace {

std::size_t count_quantizing_nodes(const Graph& graph) {
  std::size_t count = 0;
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    count += node.op.find("uantize") != std::string::npos || node.op.starts_with("QLinear") || node.op == "MatMulNBits";
  }
  return count;
}

/// The float model in the form that the result was made from, so that their layers match.
Graph in_form_of(const Graph& quantized, Job& job) {
  const std::optional<RewriteRecord> record = recorded_rewrites(quantized);
  if (!record) return job.graph();
  Graph model = with_input_shapes(job.original, shapes_fixed_in(quantized, job.original));
  for (const std::string& name : record->frozen) {
    if (const NodeId id = model.find_node(name); id != kNone) model.node(id).frozen = true;
  }
  return rewrite(prepare(model, {.session = job.resources.session}, job.monitor).graph, record->request, job.monitor)
      .graph;
}

void study_graphs(Job& job, Graph quantized, const ComparedOutputs& compared, Comparison& comparison) {
  SessionSettings settings = job.resources.session;
  if (const std::optional<Timing>& timing = compared.verification.timing) {
    settings.threads = timing->threads;
    comparison.operators = time_operators(backend_for(compared.runtime), job.original, quantized, compared.kept.front(),
                                          settings, job.monitor);
  }
  const Equalised equalised = stored_decisions(quantized).target.empty() ? Equalised::possibly : Equalised::likely;
  const Graph floats = in_form_of(quantized, job);
  study_layers(floats, std::move(quantized), compared.kept, Effort::standard, equalised, job.resources, job.monitor,
               comparison);
}

std::string most_sensitive(const Comparison& comparison) {
  std::vector<std::string> worst;
  for (const LayerHarm& layer : comparison.worst_layers) worst.push_back(layer.node);
  worst.resize(std::min<std::size_t>(worst.size(), 3));
  return worst.empty() ? "" : text("The most sensitive layers are {}", listed(worst));
}

}  // namespace

Comparison compare(const ModelSource& float_model, const ModelSource& quantized_model, const Data& data,
                   const Options& options, const Control& control) {
  check_options(options, Command::compare);
  if (data.empty()) fail_input("comparing needs samples to run both models on. Give --data");
  Job job(float_model, options, control);
  const SavedResult saved(quantized_model, job.original, job.monitor);
  const Graph* quantized = saved.graph();
  if (quantized != nullptr && count_quantizing_nodes(job.original) > count_quantizing_nodes(*quantized)) {
    job.monitor.warn(
        text("'{}' is more quantized than '{}'. Name the float model first", job.original.facts.label, saved.label()));
  }

  Feeds feeds(open_source(job.feeds(data, Steps::none), job.graph(), options, job.monitor, &job.original), job.monitor);
  const Sample* first = feeds.current();
  if (first == nullptr) fail_input("the data holds no sample that could be read. Give --data at least one");
  // The second model is loaded beside the first.
  const MemoryNeeds second = job.needs_for_one_run(*first);
  const std::uint64_t more = second.each_worker + (2 * saved.bytes()) + feeds.source().loading_bytes();
  job.fit_in_memory(first, {.more = more, .checks = true});

  const ComparedOutputs compared = compare_outputs(job, saved, feeds);
  platform::trim_heap();
  Comparison comparison{.float_model = job.original.facts.label,
                        .quantized_model = saved.label(),
                        .float_bytes = job.original.facts.stored_bytes,
                        .bytes = saved.bytes(),
                        .verification = compared.verification,
                        .state = std::make_shared<const ComparisonState>(
                            ComparisonState{quantized != nullptr ? *saved.stored() : job.original, compared.changed}),
                        .anything_quantized = compared.quantized};
  if (quantized != nullptr) {
    study_graphs(job, *quantized, compared, comparison);
  } else {
    job.monitor.note(text("layers are not measured or drawn in {}. For those, compare the result saved as .onnx",
                          saved.runtime().file_kind));
  }
  if (!saved.runtime().runs_here)
    job.monitor.note("the result is for hardware that is not here, so it was simulated and not timed");

  if (const std::size_t all = feeds.source().available().value_or(0); !options.samples && all > kDefaultSamples)
    job.monitor.note(text("{} of {} samples were used; --samples all takes all", feeds.samples_read(), all));
  warn_of_answers(comparison.verification, most_sensitive(comparison), job.monitor);
  job.monitor.files()->require_unchanged();
  job.warn_if_over_limit();
  comparison.notes = job.monitor.notes();
  comparison.warnings = job.monitor.warnings();
  return comparison;
}

}  // namespace octile
