#include "refine/measure/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "plan/scales.h"
#include "refine/evidence.h"
#include "refine/measure/simulator.h"

namespace octile {
namespace {

constexpr std::size_t kFewestTrials = 8;
// A search for errors that stand out starts with this many runs of sources, and needs few samples to see them.
constexpr std::size_t kFirstRuns = 6, kMostBriefSamples = 2;
// A probe needs about this many output numbers to be steady.
constexpr double kSteadyOutputs = 64;
constexpr std::size_t kLayersListed = 5;

void measure(Simulator& simulator, std::span<SourceRun> runs, Stage& stage) {
  std::vector<std::vector<Switch>> trials;
  for (const SourceRun& run : runs) {
    std::vector<Switch>& trial = trials.emplace_back();
    for (std::size_t i = 0; i < run.count; ++i) trial.push_back(simulator.as_drafted(run.first + i));
  }
  const std::vector<double> losses = simulator.losses(trials, stage);
  for (std::size_t i = 0; i < runs.size(); ++i) runs[i].loss = losses[i];
}

/// Of the loss that is left once repair has lifted the single sources that are known to be worse.
double share_of(const SourceRun& run, std::span<const SourceRun> runs) {
  double left = 0;
  for (const SourceRun& other : runs) left += other.count > 1 || other.loss < run.loss ? other.loss : 0;
  return left > 0 ? run.loss / left : 0;
}

/// Runs that cover all sources, short where the loss is great.
std::vector<SourceRun> bisect(Simulator& simulator, std::size_t trials, std::optional<double> least_share,
                              Stage& stage) {
  const std::size_t sources = simulator.sources().size();
  const std::size_t affordable = trials >= sources ? sources : std::min(trials, std::max<std::size_t>(2, trials / 4));
  const std::size_t at_first =
      least_share ? std::min({sources, std::max<std::size_t>(trials / 2, 1), kFirstRuns}) : affordable;
  std::vector<SourceRun> runs;
  for (std::size_t i = 0; i < at_first; ++i) {
    runs.push_back({i * sources / at_first, (i + 1) * sources / at_first - i * sources / at_first});
  }
  measure(simulator, runs, stage);
  for (trials -= at_first; trials >= 2; trials -= 2) {
    // Per source, with a lean towards long runs, which may hide one bad source among many good ones.
    const auto promise = [&](const SourceRun& run) {
      return run.count > 1 && share_of(run, runs) >= least_share.value_or(0) ? run.loss / std::sqrt(run.count) : -1;
    };
    const auto worst = std::ranges::max_element(runs, {}, promise);
    if (promise(*worst) < 0) break;
    std::array halves = {SourceRun{worst->first, worst->count / 2},
                         SourceRun{worst->first + worst->count / 2, worst->count - worst->count / 2}};
    measure(simulator, halves, stage);
    *worst = halves[0];
    runs.push_back(halves[1]);
  }
  return runs;
}

/// The min-max ranges of a group that was clipped. Empty if they are not much wider, or not octile's to choose.
/// Narrower ones are never tried: the few samples of a trial mostly lack the rare values that those would clip.
Ranges unclipped_ranges(const Draft& draft, const Group& group, const StatisticsData& statistics,
                        const RangeChooser& chooser) {
  Ranges ranges;
  bool wider = false;
  for (const ValueId id : group.measured) {
    const std::string& name = draft.graph.value(id).name();
    const ValueStatistics* gathered = statistics_of(statistics, draft.graph.value(id));
    if (gathered == nullptr || !chooser.is_free(name)) return {};
    const Range now = draft.ranges.at(name);
    const Range wide = ranges[name] = chooser.choose(draft.graph, id, gathered->sketch, Method::automatic);
    wider = wider || wide.high - wide.low > 1.1F * (now.high - now.low);
  }
  return wider ? ranges : Ranges();
}

/// Undoes the clipping of those of the most sensitive quantizers that clearly do better without it.
void unclip(Simulator& simulator, const Placement& placement, std::span<const SourceRun> by_loss,
            std::size_t most_trials, const Draft& draft, const Evidence& evidence, Survey& survey, Stage& stage) {
  constexpr double kLeastGainDb = 1;
  const double negligible = survey.as_drafted.total(placement) / 100;
  std::vector<std::pair<SourceRun, Ranges>> tried;
  std::vector<std::vector<Switch>> trials;
  for (const SourceRun& run : by_loss) {
    const ErrorSource& source = simulator.sources()[run.first];
    if (run.count > 1 || !source.group || run.loss < negligible || trials.size() == most_trials) continue;
    const Group& group = placement.groups[*source.group];
    if (placement.sites[group.sites.front()].precision != Precision::int8) continue;
    Ranges ranges = unclipped_ranges(draft, group, evidence.statistics, evidence.chooser);
    if (ranges.empty()) continue;
    Range all;
    for (const auto& entry : ranges) all = covering(all, entry.second);
    trials.push_back({{run.first, activation_quantizer(evidence.target, Precision::int8, all, group.bounds)}});
    tried.emplace_back(run, std::move(ranges));
  }
  const std::vector<double> losses = simulator.losses(trials, stage);
  for (std::size_t i = 0; i < tried.size(); ++i) {
    const auto& [run, ranges] = tried[i];
    if (decibels(run.loss, losses[i]) < kLeastGainDb) continue;
    survey.unclipped.insert(ranges.begin(), ranges.end());
    ++survey.unclipped_quantizers;
    record_loss(placement, simulator.sources()[run.first], losses[i], survey.when_unclipped);
  }
}

std::size_t samples_for_each_trial(const Graph& graph, const Evidence& evidence, std::size_t sources) {
  const Allowance& allowance = evidence.allowance;
  const Sizes sizes = measured_sizes(graph, evidence.statistics);
  double fewest_outputs = kSteadyOutputs;
  for (const ValueId id : graph.outputs()) fewest_outputs = std::min(fewest_outputs, std::max(1.0, sizes[id]));
  const std::size_t wanted = std::min(static_cast<std::size_t>(kSteadyOutputs / fewest_outputs), allowance.probes / 24);
  const std::size_t affordable = std::min<std::size_t>(8, allowance.probes * 3 / (4 * sources));
  return std::clamp<std::size_t>(std::max({wanted, affordable, std::min<std::size_t>(2, allowance.probes / 60)}), 1,
                                 std::min(allowance.fitting, allowance.answers));
}

}  // namespace

const Sensitivity& Survey::of(const Draft& draft) const {
  const auto is_taken = [&](const auto& entry) { return draft.ranges.at(entry.first) == entry.second; };
  return std::ranges::all_of(unclipped, is_taken) ? when_unclipped : as_drafted;
}

std::optional<Survey> survey_sensitivity(const Draft& draft, const Evidence& evidence, std::size_t fewest_trials,
                                         std::optional<double> least_share) {
  const Graph& graph = draft.graph;
  const Placement placement = place(graph, evidence.target, draft.choices);
  const auto rounded =
      std::ranges::count_if(draft.weights, [](const Weight& weight) { return weight.rounded.has_value(); });
  const std::size_t sources = 1 + placement.groups.size() + rounded;
  const std::size_t samples =
      std::min(samples_for_each_trial(graph, evidence, sources), least_share ? kMostBriefSamples : SIZE_MAX);
  const std::size_t trials = std::max(evidence.allowance.probes / samples, fewest_trials);
  if (trials < std::min(kFewestTrials, sources)) return std::nullopt;

  Stage stage(evidence.monitor, "Measuring sensitivity", trials, "trial");
  Simulator simulator(draft, placement, std::span(evidence.samples.fit).first(samples), evidence.scorer(),
                      evidence.target, evidence.resources_for(samples * (least_share ? 2 * kFirstRuns : trials)));
  std::vector<SourceRun> runs = simulator.sources().empty()
                                    ? std::vector<SourceRun>()
                                    : bisect(simulator, trials - trials / 6, least_share, stage);
  Survey survey{sensitivity_from(graph, placement, simulator.sources(), runs)};
  survey.when_unclipped = survey.as_drafted;
  std::ranges::stable_sort(runs, std::greater(), &SourceRun::loss);
  unclip(simulator, placement, runs, trials / 6, draft, evidence, survey, stage);
  return survey;
}

std::vector<LayerHarm> worst_layers(const Graph& graph, const Placement& placement, const Sensitivity& sensitivity) {
  std::vector<double> losses(graph.node_limit());
  for (const PlacedSite& site : placement.sites) {
    const double loss = sensitivity.of_group(placement, placement.groups[site.group]);
    for (const Use use : site.readers) losses[use.node] += loss;
    if (site.produced) losses[placement.writer_of(graph.value(site.value))] += loss;
  }
  std::vector<LayerHarm> layers;
  for (const NodeId id : placement.order) {
    if (placement.nodes[id].precision == Precision::floating || !has_weight(graph, id)) continue;
    layers.push_back({graph.node(id).name(), decibels(1, losses[id] + sensitivity.of_layer(placement, id))});
  }
  std::ranges::stable_sort(layers, {}, &LayerHarm::sqnr_db);
  layers.resize(std::min(layers.size(), kLayersListed));
  return layers;
}

}  // namespace octile
