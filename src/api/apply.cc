#include <algorithm>

#include "api/apply_changes.h"
#include "api/deliver.h"
#include "api/gather.h"
#include "base/fail.h"
#include "base/text.h"
#include "options/check.h"
#include "options/stored.h"
#include "plan/file/plan_file.h"
#include "plan/sizes.h"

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
  std::shared_ptr<ResultState> result;
};

void check_given(Options given, const Data& data) {
  if (given.no_verify && !data.empty()) fail_input("--data only serves the check that --no-verify turns off; keep one");
  check_options_for_data(given, !data.empty());
  given.no_verify = false;
  check_options(given, Command::compare);
}

}  // namespace

void save_plan(const Result& result, const std::filesystem::path& path) {
  Options options = result.state().options;
  SavedPlan saved{.plan = result.plan()};
  if (std::ranges::count(builtin_targets(), options.target) == 0) {
    const std::filesystem::path file = path_from_utf8(options.target);
    saved.target_file = MappedFile(file).text();
    options.target = utf8(file.filename());
  }
  saved.options = shaping_options(options);
  write_plan_files(saved, path);
}

void check_output(const std::filesystem::path& path, const ModelSource& model, const SavedPlan& plan) {
  check_output(path, model, Restored(plan, {}).options);
}

Result apply(const ModelSource& model, const SavedPlan& plan, const Data& data, const Options& options,
             const Control& control) {
  const auto restored = std::make_shared<Restored>(plan, options);
  check_given(options, data);
  Job job(model, restored->options, control);
  if (job.target.runtime.compiles)
    fail_input("a plan for '{}' cannot be applied, since {} calibrates. Quantize with --override", job.target.name,
               job.target.runtime.title);
  if (job.fingerprint() != plan.plan.model) {
    fail_input("the plan was made for another model than '{}', or for other weights. Quantize this one anew",
               job.original.facts.label);
  }
  ResultState& result = *(restored->result = start_result(job));
  Graph equalised = job.graph();
  result.plan = plan_and_equalise(job, plan, equalised);

  Gathered gathered = gather(job, data, {}, kKeep);
  result.statistics = std::move(gathered.statistics);
  const double products = count_products(job.graph(), estimate_sizes(job.graph()));
  const std::size_t checked = samples_to_check(job, result.statistics.kept.size(), products);
  Delivery(job, check_samples(result.statistics, checked), products)
      .finish(std::move(equalised), result, {.synthetic = gathered.synthetic});
  result.statistics.kept.resize(std::min(checked, result.statistics.kept.size()));
  return Result(std::shared_ptr<const ResultState>(restored, &result));
}

}  // namespace octile
