#include <algorithm>

#include "api/apply_changes.h"
#include "api/deliver.h"
#include "api/gather.h"
#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "options/check.h"
#include "options/recipe.h"
#include "options/stored.h"
#include "plan/file/plan_file.h"
#include "plan/sizes.h"
#include "refine/allowance.h"

namespace octile {
namespace {

constexpr KeepLimits kKeep{.most = 32, .fewest = 1, .bytes = 32'000'000};

/// The options of a saved plan. A target file of the user's is restored, and lasts as long as they do.
struct Restored {
  Restored(const SavedPlan& saved, const Options& given) : options(options_for_applying(saved.options, given)) {
    if (saved.target_file.empty()) return;
    const std::filesystem::path path = folder.emplace().path() / path_from_utf8(options.target).filename();
    write_file(path, saved.target_file);
    options.target = utf8(path);
  }

  Options options;
  std::optional<TemporaryFolder> folder;
};

std::filesystem::path plan_data_beside(std::filesystem::path path) { return path.concat(".data"); }

void record_plan(const SavedPlan& plan, RunFiles& files) {
  for (const std::filesystem::path& file : plan.files) files.add_input(RunFiles::kPlan, file);
}

void check_given(Options given, const Data& data) {
  if (given.no_verify && !data.empty()) fail_input("--data only serves the check that --no-verify turns off; keep one");
  if (given.no_verify && given.task != Task::automatic)
    fail_input("--task only serves the check that --no-verify turns off; keep one");
  check_options_for_data(given, !data.empty());
  given.no_verify = false;
  check_options(given, Command::compare);
}

}  // namespace

void save_plan(const Result& result, const std::filesystem::path& path) {
  for (const std::filesystem::path& file : {path, plan_data_beside(path)}) {
    if (result.files().role_of(file) != RunFiles::kPlan) result.files().check_not_input("the plan", file);
  }
  Options options = result.state().options;
  SavedPlan saved{.plan = result.plan(), .target_file = result.state().sources.target_file};
  if (!saved.target_file.empty()) options.target = utf8(path_from_utf8(options.target).filename());
  saved.options = shaping_options(options);
  write_plan_files(saved, path);
}

void add_plan_output(RunFiles& files, const std::filesystem::path& path) {
  files.add_output("--save-plan", path);
  files.add_output("--save-plan", plan_data_beside(path));
}

void add_result_output(RunFiles& files, const std::filesystem::path& path, const SavedPlan& plan) {
  record_plan(plan, files);
  add_result_output(files, path, Restored(plan, {}).options);
}

Result apply(const ModelSource& model, const SavedPlan& plan, const Data& data, const Options& options,
             const Control& control) {
  const Restored restored(plan, options);
  check_given(options, data);
  Job job(model, restored.options, control, true, plan.plan.exposes_layers);
  record_plan(plan, *job.monitor.files());
  if (job.target.runtime.compiles)
    fail_input("a plan for '{}' cannot be applied, since {} calibrates. Quantize with --override", job.target.name,
               job.target.runtime.title);
  if (job.fingerprint() != plan.plan.model) {
    fail_input("the plan was made for another model than '{}', or for other weights. Quantize this one anew",
               job.original.facts.label);
  }
  if (plan.plan.rewrites != std::vector{std::string(kVocabularySplit)})
    check_rewrite_names(plan.plan.rewrites, "the plan");
  job.rewrite(plan.plan.rewrites);
  const std::shared_ptr<ResultState> state = start_result(job);
  ResultState& result = *state;
  Graph equalised = job.rewritten().graph;
  const Recipe recipe = recipe_for(job.options, job.target, true);
  result.plan = plan_and_equalise(job, plan, recipe.goal, equalised);

  Gathered gathered = gather(job, job.feeds(data, Steps::none), {}, kKeep, {.checks = !job.options.no_verify});
  result.statistics = std::move(gathered.statistics);
  const Workload workload = workload_of(job.graph(), estimate_sizes(job.graph()), 0);
  result.statistics.kept.resize(allowance_for(workload, recipe.budget, result.statistics.kept.size(), 0).checking);
  Delivery(job, feeds_of(result.statistics.kept), workload.products)
      .finish(std::move(equalised), result, {.synthetic = gathered.synthetic});
  return Result(state);
}

}  // namespace octile
