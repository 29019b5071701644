#include "refine/refine.h"

#include <algorithm>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/text.h"
#include "plan/scales.h"
#include "refine/equalise/smoothquant.h"
#include "refine/equalise/streams.h"
#include "refine/repair/repair.h"
#include "refine/round/bias_correction.h"
#include "refine/round/rounding.h"

namespace octile {
namespace {

class Refiner {
 public:
  Refiner(Draft& draft, StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor)
      : draft_(draft),
        statistics_(statistics),
        settings_(settings),
        monitor_(monitor),
        channels_(channel_facts(statistics)) {}

  Refined run() && {
    round_the_rest(draft_, channels_);
    const bool shifted =
        std::ranges::any_of(draft_.corrections, [](const auto& entry) { return !entry.second.bias_shifts.empty(); });
    if (shifted) refined_.outcomes.push_back({"bias correction", true, ""});
    if (settings_.options.effort == Effort::quick || !has_work()) return std::move(refined_);
    if (!settings_.has_data) {
      if (settings_.options.metric) fail_input("a metric can steer repair only with data. Give some");
      if (!statistics_.values.empty())
        monitor_.note(
            "without --data, equalisation, compensated rounding, the choice of ranges and repair were left out");
      return std::move(refined_);
    }
    allowance_ = allowance_for(draft_.graph, statistics_, settings_);
    if (!allowance_.fits) {
      if (settings_.options.metric)
        fail_limit("there is too little memory for a metric to steer repair. Raise --max-memory");
      monitor_.warn(
          "there is too little memory to refine, so only biases were corrected. Raise --max-memory for a more accurate "
          "result");
      return std::move(refined_);
    }
    refined_.held_out = allowance_.held_out;
    if (!allowance_.affordable) {
      monitor_.note(
          "refining a model this slow would take longer than calibrating on so few samples, so only biases were "
          "corrected; give more samples, or use --effort thorough");
      return std::move(refined_);
    }
    {
      const Stage stage(monitor_, "Judging");
      score_ = judge_.emplace(draft_.graph, allowance_.judge, settings_, monitor_).score(draft_);
    }
    if (wants(Refinement::equalisation)) try_equalisation();
    try_rounding();
    if (wants(Refinement::ranges)) try_dynamic_ranges();
    if (wants(Refinement::ranges)) try_clipping();
    // nncase chooses for itself which layers are integer.
    const bool compiled = settings_.target.runtime.compiles;
    const bool ample = score_.sqnr_db >= (settings_.invented ? kPoorDb : kAmpleDb) && !settings_.options.min_sqnr &&
                       !settings_.options.metric;
    if (!compiled && !ample && (wants(Refinement::ranges) || wants(Refinement::repair))) search_for_harm();
    // A new input scale can change a weight's, where its bias is what limits that.
    round_the_rest(draft_, channels_);
    return std::move(refined_);
  }

 private:
  bool wants(Refinement refinement) const { return std::ranges::count(settings_.options.without, refinement) == 0; }

  bool has_work() const {
    return std::ranges::any_of(draft_.choices, [](const std::optional<Choice>& choice) {
      return choice && choice->precision != Precision::floating && choice->cause != Cause::inherited;
    });
  }

  void round_the_rest(Draft& draft, const AllChannelFacts& channels) const {
    const Stage stage(monitor_, "Rounding");
    std::vector<RoundingTask> tasks = rounding_tasks(draft, place_measured(draft, settings_.target), settings_.target);
    for (RoundingTask& task : tasks) task.takes_shift = task.takes_shift && wants(Refinement::bias_correction);
    correct_biases(draft, tasks, channels, settings_.resources.threads, monitor_);
  }

  /// Adopts the candidate if it does better on samples that did not shape it. One that clips must also do better on
  /// the worst of them, which lead the pooled error; for others that error is mostly chance, and only tips a close
  /// call.
  bool keep_if_better(std::string name, Draft candidate, const std::string& what, bool clips = false) {
    constexpr double kChanceDb = 3;
    constexpr double kClearDb = 1;
    const Stage stage(monitor_, "Judging");
    const Score score = judge_->score(candidate);
    const double typical = score.typical_db - score_.typical_db;
    const double pooled = score.gain_over(score_);
    const bool better = typical > 0 && (clips ? pooled > 0 : pooled > -kChanceDb || typical > kClearDb);
    const double shown = better ? typical : std::min(typical, pooled);
    refined_.outcomes.push_back({std::move(name), better, text("{:+.1f} dB from {}", shown, what)});
    if (!better) return false;
    draft_ = std::move(candidate);
    score_ = score;
    return true;
  }

  /// The channels' facts again, over some of the fitting samples.
  AllChannelFacts channels_of_part() const {
    constexpr std::size_t kMostSamples = 16;
    std::vector<TapRequest> requests;
    const Placement placement = place(draft_.graph, settings_.target, draft_.choices);
    for (const Stream& stream : find_streams(draft_.graph, settings_.target, placement)) {
      for (const ValueId id : stream.values) {
        const auto facts = channels_.find(draft_.graph.value(id).name());
        if (facts != channels_.end()) requests.push_back({id, false, facts->second.axis});
      }
    }
    if (requests.empty()) return {};
    const std::size_t count =
        std::clamp<std::size_t>(std::min(statistics_.runs / 4, allowance_.fit.size() / 2), 1, kMostSamples);
    StatisticsData part;
    sketch_again(draft_.graph, std::span(allowance_.fit).first(count), requests, part, settings_, monitor_);
    return channel_facts(part);
  }

  void try_equalisation() {
    const AllChannelFacts of_part = channels_of_part();
    std::optional<Stage> stage(std::in_place, monitor_, "Equalising");
    Equalised equalised = equalise(draft_, channels_, of_part, settings_, monitor_);
    stage.reset();
    if (equalised.streams == 0) return;
    round_the_rest(equalised.draft, equalised.channels);
    if (!keep_if_better("equalisation", std::move(equalised.draft), counted(equalised.streams, "place"))) return;
    channels_ = std::move(equalised.channels);
    changed_ = std::move(equalised.changed);
  }

  /// Also calibrates again what equalising changed, in the same pass.
  void try_rounding() {
    std::vector<TapRequest> requests;
    for (const auto& entry : changed_) {
      if (channels_.contains(entry.first)) requests.push_back({draft_.graph.find_value(entry.first)});
      statistics_.values.erase(entry.first);
    }
    Draft rounded = draft_;
    const std::size_t layers = wants(Refinement::rounding)
                                   ? round_weights(rounded, allowance_, requests, statistics_, settings_, monitor_)
                                   : 0;
    const auto unseen = [&](const TapRequest& request) {
      return statistics_of(statistics_, draft_.graph.value(request.value)) == nullptr;
    };
    if (layers == 0 && std::ranges::any_of(requests, unseen))
      sketch_again(draft_.graph, allowance_.fit, requests, statistics_, settings_, monitor_);
    if (layers > 0) keep_if_better("rounding", std::move(rounded), counted(layers, "layer"));

    bool rechosen = false;
    for (const TapRequest& request : requests) {
      if (unseen(request)) continue;
      const std::string& name = draft_.graph.value(request.value).name();
      Sketch& sketch = statistics_.values.at(name).sketch;
      // This pass saw only some of the samples, but the extremes of all are known.
      sketch.add(std::array{draft_.ranges.at(name).low, draft_.ranges.at(name).high});
      const Method method = settings_.chooser.method_of(changed_.at(name));
      if (method == Method::automatic || !needs_histogram(method)) continue;
      draft_.ranges[name] = settings_.chooser.choose(draft_.graph, request.value, sketch, method);
      rechosen = true;
    }
    if (rechosen) score_ = judge_->score(draft_);
  }

  /// A range found on each call fits that sample. The target's kernel for it also takes in the bias, so it is as fast.
  void try_dynamic_ranges() {
    if (settings_.options.mode != Mode::automatic || settings_.options.format != Format::qdq) return;
    const Graph& graph = draft_.graph;
    const Placement placement = place(graph, settings_.target, draft_.choices);
    const auto can_be_dynamic = [&](Use use) {
      const std::optional<Layer> layer = layer_of(graph, use.node);
      return layer && layer->kind == Layer::Kind::matmul && placement.nodes[use.node].negotiable() &&
             settings_.target.rule_for(graph.node(use.node))->dynamic;
    };
    Draft dynamic = draft_;
    std::size_t layers = 0;
    for (const PlacedSite& site : placement.sites) {
      const std::string& name = graph.value(site.value).name();
      const bool free = settings_.chooser.is_free(changed_.contains(name) ? changed_.at(name) : name);
      if (site.produced || site.precision != Precision::int8 || !free ||
          !std::ranges::all_of(site.readers, can_be_dynamic))
        continue;
      for (const Use use : site.readers) {
        dynamic.choices[use.node]->precision = Precision::dynamic;
        dynamic.choices[use.node]->reason =
            "its input's range is found at run time, which does less harm than a fixed one";
        ++layers;
      }
    }
    if (layers > 0) keep_if_better("dynamic ranges", std::move(dynamic), counted(layers, "layer"));
  }

  /// The least squared error at each tensor may still clip the rare values that decide the outputs.
  void try_clipping() {
    const Graph& graph = draft_.graph;
    Draft clipped = draft_;
    std::vector<ValueId> values;
    const Placement placement = place(graph, settings_.target, draft_.choices);
    for (const Group& group : placement.groups) {
      if (placement.sites[group.sites.front()].precision != Precision::int8) continue;
      std::ranges::copy_if(group.measured, std::back_inserter(values), [&](ValueId id) {
        const Value& value = graph.value(id);
        return statistics_of(statistics_, value) != nullptr &&
               statistics_of(statistics_, value)->sketch.has_histogram() && settings_.chooser.is_free(value.name()) &&
               !value.is_output();
      });
    }
    std::ranges::sort(values);
    values.erase(std::unique(values.begin(), values.end()), values.end());
    if (values.empty() || settings_.options.activations == Activations::fp8) return;
    parallel_for(values.size(), settings_.resources.threads, [&](std::size_t index) {
      const std::string& name = graph.value(values[index]).name();
      clipped.ranges.at(name) =
          settings_.chooser.choose(graph, values[index], statistics_.values.at(name).sketch, Method::mse);
    });
    keep_if_better("clipping", std::move(clipped), counted(values.size(), "range"), true);
  }

  void search_for_harm() {
    // A poor result is worth a few times the usual work, and a useless one whatever it takes.
    constexpr double kUselessDb = 6;
    constexpr std::size_t kNeededTrials = 16;
    const bool within_reach = 5 * allowance_.probe_runs >= kNeededTrials;
    if (settings_.options.min_sqnr || settings_.options.metric ||
        score_.sqnr_db < (within_reach ? kPoorDb : kUselessDb))
      allowance_.fewest_trials = kNeededTrials;
    std::optional<Survey> survey = survey_harm(draft_, statistics_, allowance_, settings_, monitor_);
    if (!survey)
      return monitor_.note("the model is too large for repair at this effort; --effort thorough searches it");
    const bool unclipped = survey->ranges_changed > 0 && keep_if_better("unclipping", std::move(survey->unclipped),
                                                                        counted(survey->ranges_changed, "range"));
    const Harm& harm = unclipped ? survey->unclipped_harm : survey->harm;
    if (wants(Refinement::repair) && !settings_.options.quantize_all) {
      const SpeedModel speed(draft_.graph, settings_.target, measured_sizes(draft_.graph, statistics_));
      refined_.outcomes.push_back(repair(draft_, score_, harm, speed, *judge_, settings_, monitor_));
    }
    refined_.worst_layers = worst_layers(draft_.graph, place_measured(draft_, settings_.target), harm);
  }

  Draft& draft_;
  StatisticsData& statistics_;
  const RefineSettings& settings_;
  Monitor& monitor_;
  AllChannelFacts channels_;
  std::map<std::string, std::string> changed_;
  Allowance allowance_;
  std::optional<Scorer> judge_;
  Score score_;
  Refined refined_;
};

}  // namespace

Refined refine(Draft& draft, StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor) {
  return Refiner(draft, statistics, settings, monitor).run();
}

}  // namespace octile
