#include "refine/evidence.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/platform/system.h"
#include "data/tokens/decoder.h"
#include "io/sample_shapes.h"
#include "plan/widths.h"
#include "refine/policy.h"

namespace octile {
namespace {

/// One step of a decoder shows a single token, so the check takes prompts, and makes steps of them itself.
void put_prompts_first(const Graph& model, std::vector<KeptSample>& kept, std::size_t count) {
  const std::optional<Decoder> decoder = Decoder::of(model);
  const auto is_prompt = [&](const KeptSample& each) { return decoder->is_prompt(each.sample); };
  for (auto place = kept.begin(); decoder && place != kept.end() && count-- > 0; ++place) {
    if (const auto prompt = std::find_if(place, kept.end(), is_prompt); prompt != kept.end())
      std::rotate(place, prompt, prompt + 1);
  }
}

Samples split_samples(std::span<const KeptSample> kept, const Allowance& allowance, Walk walk) {
  Samples samples{.check = feeds_of(kept.first(allowance.checking)), .disjoint = kept.size() > allowance.checking};
  const std::span<const KeptSample> usable = kept.subspan(samples.disjoint ? allowance.checking : 0);
  if (walk == Walk::in_parts) {
    // A walk in parts makes one pass only, so it can afford to fit to every sample.
    samples.judge = samples.check;
    samples.fit = feeds_of(usable);
    return samples;
  }
  samples.judge = feeds_of(usable.first(allowance.judging));
  samples.fit = feeds_of(usable.subspan(usable.size() > allowance.judging ? allowance.judging : 0, allowance.fitting));
  return samples;
}

}  // namespace

Evidence::Evidence(Circumstances circumstances, const Graph& prepared, StatisticsData gathered)
    : Circumstances(std::move(circumstances)),
      statistics(std::move(gathered)),
      prepared_(prepared),
      kept_(statistics.kept.size()) {
  put_prompts_first(prepared, statistics.kept, 1);
  const bool unmeasured = recipe.walk == Walk::in_parts && !statistics.kept.empty();
  const Sizes sizes = unmeasured ? estimate_sizes(with_shapes_of(prepared, statistics.kept.front().sample))
                                 : measured_sizes(prepared, statistics);
  workload = workload_of(prepared, sizes, statistics.runs);
  allowance = allowance_for(workload, recipe.budget, statistics.kept.size(), resources.spare);
  put_prompts_first(prepared, statistics.kept, allowance.checking);
  samples = split_samples(statistics.kept, allowance, recipe.walk);
  // A compiler that calibrates for itself takes them all.
  if (!target.runtime.compiles) statistics.kept.resize(allowance.checking);
}

bool Evidence::can_refine(const Draft& draft) {
  const auto is_ours = [](const std::optional<Choice>& choice) {
    return choice && choice->precision != Precision::floating && choice->cause != Cause::inherited;
  };
  if (std::ranges::none_of(draft.choices, is_ours) && draft.float_weights.empty()) return false;
  if (provenance != Provenance::data) {
    if (!statistics.values.empty())
      monitor.note("without --data, equalisation, compensated rounding, the choice of ranges and repair were left out");
    return false;
  }
  if (!allowance.fits) {
    if (recipe.needs.max_drop)
      fail_limit("there is too little memory for --max-drop to steer repair. Raise --max-memory");
    monitor.warn(
        "there is too little memory to refine, so only biases were corrected. Raise --max-memory for a more accurate "
        "result");
    return false;
  }
  steered = true;
  if (allowance.judging <
      allowance_for(workload, recipe.budget, kept_, std::numeric_limits<std::uint64_t>::max()).judging)
    note_short_memory("fewer samples judged the refinements", monitor);
  return true;
}

bool Evidence::can_run_trials(const Draft& draft) {
  if (!can_refine(draft)) return false;
  if (allowance.affordable || recipe.needs.of_accuracy()) return true;
  monitor.note(
      "this model is too slow to run or to load for trials, so the refinements that need them were left out, repair "
      "among them; give more samples, or use --effort thorough");
  return false;
}

Score Evidence::score(Draft draft) {
  if (!scorer_)
    scorer_.emplace(prepared_, samples.judge, recipe.task, target, resources_for(samples.judge.size()), monitor);
  return scorer_->score(std::move(draft));
}

Score Evidence::score_of_current(const Draft& draft) {
  if (!current_) {
    const Stage stage(monitor, "Judging");
    current_ = score(draft);
  }
  return *current_;
}

const Survey* Evidence::survey(const Draft& draft) {
  if (std::exchange(surveyed_, true)) return survey_if_made();
  const double task_db = score_of_current(draft).task_db;
  if (task_db >= kAmpleDb && !recipe.needs.of_accuracy()) return nullptr;
  const SpeedModel speed = speed_of(draft);
  const double time = speed.time_of(place(draft.graph, target, draft.choices));
  const bool ranks_all =
      recipe.budget.ranks_all_layers || gains_no_speed(time, speed.float_time()) || task_db < kRuinedDb;
  const std::size_t fewest = fewest_probe_trials(task_db, allowance.probes, recipe.needs.of_accuracy());
  survey_ = survey_sensitivity(
      draft, *this, fewest,
      ranks_all ? std::nullopt : std::optional(least_share_to_trace(time, speed.float_time(), workload.layers)));
  if (!survey_)
    monitor.note(
        "one run takes too long to measure the layers' sensitivity at this effort, so none was repaired; --effort "
        "thorough measures it");
  return survey_if_made();
}

Resources Evidence::resources_for(std::size_t runs) const {
  Resources adjusted = resources;
  adjusted.session.brief = workload.is_brief(runs);
  adjusted.session.huge_pages = true;
  // Cores that would get no run of their own help with the others'.
  adjusted.workers = static_cast<int>(std::clamp<std::size_t>(runs, 1, resources.workers));
  adjusted.session.threads += resources.workers - adjusted.workers;
  return adjusted;
}

SpeedModel Evidence::speed_of(const Draft& draft) const {
  SpeedModel speed(draft.graph, target, measured_sizes(draft.graph, statistics));
  if (measured_speedup) speed.correct(place(draft.graph, target, draft.choices), *measured_speedup);
  return speed;
}

std::optional<double> Evidence::expected_speedup(const Draft& draft) const {
  if (measured_speedup || !recipe.may_rewrite || target.costs.empty()) return std::nullopt;
  const SpeedModel speed = speed_of(draft);
  return speed.float_time() / speed.time_of(place(draft.graph, target, draft.choices));
}

std::vector<double> Evidence::product_shares(const Draft& draft) const {
  return octile::product_shares(draft.graph, measured_sizes(draft.graph, statistics));
}

std::vector<TapRequest> Evidence::take_stale_values(const Draft& draft) {
  std::vector<TapRequest> requests;
  if (std::exchange(resketched_, true)) return requests;
  for (const auto& entry : draft.equalised) {
    if (draft.channels.contains(entry.first)) requests.push_back({draft.graph.find_value(entry.first)});
    replaced_.insert(statistics.values.extract(entry.first));
  }
  return requests;
}

void Evidence::end_trial(bool kept) {
  for (auto& [name, gathered] : replaced_) {
    if (!kept) statistics.values.insert_or_assign(name, std::move(gathered));
  }
  replaced_.clear();
}

StatisticsData Evidence::release() {
  scorer_.reset();
  samples = {};
  platform::trim_heap();
  return std::move(statistics);
}

void Evidence::run_with_taps(const Graph& graph, std::vector<Tap> taps, std::span<const Sample> fed,
                             const std::function<void(std::size_t)>& after_each) const {
  Stage stage(monitor, "Measuring layers", fed.size(), "sample");
  const Session session(graph, resources_for(fed.size()).session, std::move(taps));
  parallel_for(fed.size(), resources.workers, [&](std::size_t index) {
    // Also after a failure, since other runs may be waiting for this one.
    const std::shared_ptr<void> finish(nullptr, [&](void*) {
      if (after_each) after_each(index);
    });
    session.feed(fed[index], &index);
    stage.advance();
  });
}

}  // namespace octile
