#include "api/rewrites.h"

#include <algorithm>

#include "api/float_type.h"
#include "base/fail.h"
#include "base/text.h"
#include "calibrate/checkpoint.h"
#include "calibrate/lineage.h"
#include "calibrate/requests.h"

namespace octile {

std::vector<std::string> rewrites_for(const Options& options, const Target& target, const Recipe& recipe) {
  check_rewrite_names(target.rewrites, text("target '{}'", target.name));
  if (recipe.splits_vocabulary) return {std::string(kVocabularySplit)};
  check_rewrite_names(target.required_rewrites, text("target '{}'", target.name));
  std::vector<std::string> names = options.rewrites.empty() ? target.rewrites : options.rewrites;
  if (!recipe.may_rewrite || names == std::vector<std::string>{"none"}) names.clear();
  names.insert(names.end(), target.required_rewrites.begin(), target.required_rewrites.end());
  return names;
}

Taps taps_for(const Job& job, const Recipe& recipe, const Draft& draft, const RangeChooser& chooser) {
  const bool histograms =
      chooser.needs_histograms() || (recipe.runs_trials() && recipe.ranges.method == Method::automatic);
  Taps taps{trace_back(job.graph(), job.rewritten(),
                       requests_for(draft.graph, job.target, draft.choices, histograms, recipe.runs_trials()))};
  if (job.options.tune || narrows_float32(job)) {
    // The graph's form is not settled yet, or any value may be too large for float16.
    taps.requests = requests_for_everything(job.graph());
    add_channels_for_equalising(job.graph(), taps.requests);
    add_image_channels(job.graph(), taps.requests);
  }
  taps.derivations = thin_out(job.graph(), taps.requests);
  return taps;
}

Draft first_draft(Job& job, const Recipe& recipe, const RangeChooser& chooser) {
  const auto draft_with = [&](std::vector<std::string> rewrites) {
    job.rewrite(std::move(rewrites));
    return choose(job.rewritten().graph, job.target, recipe.goal, job.scopes);
  };
  const auto fits_checkpoint = [&](const Draft& draft) {
    return Checkpoint::has_taps(job.options.checkpoint, job.graph(), taps_for(job, recipe, draft, chooser).requests,
                                recipe.budget.keep);
  };
  const std::vector<std::string> rewrites = rewrites_for(job.options, job.target, recipe);
  Draft draft = draft_with(rewrites);
  if (!job.options.resume || !recipe.may_rewrite || !job.options.rewrites.empty() || fits_checkpoint(draft))
    return draft;
  draft = draft_with({});
  if (!fits_checkpoint(draft)) return draft_with(rewrites);
  job.monitor.note("the checkpoint was made without rewrites for speed, so this run makes none");
  return draft;
}

void note_rewrites(Job& job) {
  const std::vector<std::string>& made = job.rewritten().made;
  std::vector<std::string> idle = job.options.rewrites;
  std::erase_if(idle, [&](const std::string& name) { return name == "none" || std::ranges::count(made, name) > 0; });
  if (!made.empty() && made.front() != kVocabularySplit)
    job.monitor.note(text("rewritten for speed: {}", joined(made)));
  if (!idle.empty()) job.monitor.warn(text("--rewrites found nothing to change for {}", joined(idle)));
}

}  // namespace octile
