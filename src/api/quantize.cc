#include "octile/quantize.h"

#include <algorithm>

#include "api/deliver.h"
#include "api/fixed_shapes.h"
#include "api/float_type.h"
#include "api/gather.h"
#include "api/metric.h"
#include "api/own_text.h"
#include "api/rewrites.h"
#include "api/tune.h"
#include "backends/compiler.h"
#include "base/fail.h"
#include "base/text.h"
#include "calibrate/derive.h"
#include "calibrate/lineage.h"
#include "emit/tables/table.h"
#include "options/check.h"
#include "options/recipe.h"
#include "plan/weight_formats.h"
#include "refine/refine.h"
#include "refine/round/in_parts.h"
#include "refine/round/part_checkpoint.h"
#include "refine/round/stored_weights.h"

namespace octile {
namespace {

RangeChooser range_chooser(Job& job, const Recipe& recipe) {
  RangeChooser chooser(job.graph(), job.target, recipe.ranges, job.scopes);
  if (job.options.ranges.empty()) return chooser;
  Ranges ranges = read_table(job.options.ranges);
  std::erase_if(ranges, [&](const auto& entry) { return job.graph().find_value(entry.first) == kNone; });
  if (ranges.empty()) {
    fail_input("'{}' names no tensor of '{}'. Give a table made for this model", utf8(job.options.ranges),
               job.original.facts.label);
  }
  job.monitor.note(text("{} came from '{}'", counted(ranges.size(), "range"), utf8(job.options.ranges)));
  chooser.fix(ranges);
  return chooser;
}

/// Runs the data through the float model, and keeps what the recipe's steps need of it.
std::pair<Gathered, Provenance> gather_for(Job& job, const Data& data, const Recipe& recipe, const Draft& draft,
                                           const RangeChooser& chooser, Report& report) {
  const Taps taps = taps_for(job, recipe, draft, chooser);
  const Holdings holdings{.more = rewritten_bytes(job.graph(), draft.graph),
                          .checks = !job.options.no_verify,
                          .in_parts = memory_for_parts(draft, recipe),
                          .runs_parts = recipe.goal.steered,
                          .widened = widened_kernel_bytes(draft),
                          .plan = footprint_of(draft).held};
  Gathered gathered = gather(job, data, taps.requests, recipe.budget.keep, holdings);
  derive(job.graph(), taps.derivations, gathered.statistics, job.resources.threads);
  report.samples = gathered.statistics.samples;
  report.samples_available = gathered.available;
  const Provenance origin = !data.empty()        ? Provenance::data
                            : gathered.synthetic ? Provenance::noise
                                                 : Provenance::statistics;
  return {std::move(gathered), origin};
}

}  // namespace

Result quantize(const ModelSource& model, const Data& data, const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  check_options_for_data(options, !data.empty());
  check_has_ranges(with_mode_settled(options), !data.empty());
  const Options chosen = options.tune ? for_this_processor(options) : options;
  std::optional<Job> open(std::in_place, model, chosen, control);
  if (std::optional<FixedShapes> fixed = shapes_from_data(*open, model, data)) {
    Options with_shapes = chosen;
    with_shapes.input_shape = fixed->shapes;
    Job& job = open.emplace(model, with_shapes, control);
    if (!fixed->note.empty()) job.monitor.note(fixed->note);
    return quantize_job(job, fixed->are_feeds ? fixed->data : job.feeds(fixed->data, Steps::some));
  }
  Job& job = *open;
  if (job.options.full_range_weights != options.full_range_weights) {
    job.monitor.note(
        "this processor cannot saturate, so the weights use all 8 bits. On an x86 processor without VNNI the result "
        "would be less accurate");
  }
  const Steps steps = steps_for(job.options, job.graph());
  return quantize_job(job, data.empty() ? own_text(job, model, steps) : job.feeds(data, steps));
}

Result quantize_job(Job& job, const Data& data) {
  const Recipe recipe = recipe_for(job.options, job.target, !data.empty());
  const std::shared_ptr<ResultState> result = start_result(job);
  RangeChooser chooser = range_chooser(job, recipe);
  Draft draft = first_draft(job, recipe, chooser);
  job.backend->check(job.graph(), job.target, job.options, job.monitor);
  check_compiler_options(job.target, job.options, job.monitor);

  auto [gathered, origin] = gather_for(job, data, recipe, draft, chooser, result->report);
  const std::optional<double> speedup =
      job.options.tune ? std::optional(tune(job, recipe, gathered.statistics, draft, result->report)) : std::nullopt;
  note_rewrites(job);
  result->prepared = job.rewritten().graph;
  carry_over(job.rewritten(), gathered.statistics);
  choose_float_type(job, gathered.statistics, draft);
  chooser.follow_overrides(result->prepared, job.target, job.scopes);
  const auto drop_of = drop_measure(job, data, gathered.statistics);
  Evidence evidence({recipe,
                     job.target,
                     chooser,
                     job.reference(),
                     job.resources,
                     gathered.provider,
                     origin,
                     job.monitor,
                     drop_of,
                     speedup,
                     {job.options.checkpoint, job.options.resume, job.fingerprint()}},
                    job.rewritten().graph, std::move(gathered.statistics));

  Delivery delivery(job, evidence.samples.check, evidence.workload.products);
  refine(draft, evidence, result->report);
  if (const double bits = average_bits(draft); bits > 0)
    job.monitor.note(text("the matrix products' weights take {:.2f} bits on average, with their scales", bits));
  delivery.expect_speedup(evidence.expected_speedup(draft));

  auto [equalised, plan] = make_plan(std::move(draft), job.target);
  const CheckedOn checked_on{evidence.is_held_out(), evidence.is_invented()};
  result->plan = std::move(plan);
  result->statistics = evidence.release();
  delivery.finish(std::move(equalised), *result, checked_on);
  delivery.add_candidates(std::move(evidence.alternatives), result->report);
  result->statistics.kept.resize(evidence.allowance.checking);
  return Result(result);
}

void remove_checkpoint(const std::filesystem::path& path) {
  std::error_code ignored;
  std::filesystem::remove(path, ignored);
  remove_saved_weights(path);
}

}  // namespace octile
