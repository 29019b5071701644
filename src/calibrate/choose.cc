#include "calibrate/choose.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/parallel.h"
#include "graph/elementwise.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "plan/scales.h"

namespace octile {
namespace {

/// The activation function that alone reads the value, if there is one. A detector's head is rearranged first.
std::function<float(float)> effect_after(const Graph& graph, ValueId value) {
  value = chain_after(graph, value, [](const Node& node) { return node.is("Reshape") || node.is("Transpose"); }).end;
  const Chain chain = chain_after(graph, value, [&](const Node& node) { return is_scalar_function(graph, node); });
  return chain.nodes.empty() ? nullptr : function_of(graph, chain);
}

/// Moves each end towards zero for as long as clipping there changes the effect by much less than rounding does.
Range without_flat_ends(Range range, const std::function<float(float)>& effect, int levels) {
  constexpr int kSteps = 256;
  Range effects{effect(0), effect(0)};
  for (int i = 0; i <= kSteps; ++i) {
    const float result = effect(std::lerp(range.low, range.high, static_cast<float>(i) / kSteps));
    effects = covering(effects, {result, result});
  }
  // Capped, since a few large values must not excuse an error on the many that lie in a flat tail.
  const float tolerance = std::min(effects.high - effects.low, 16.0F) / static_cast<float>(16 * levels);
  const auto trimmed = [&](float end) {
    Range seen{effect(end), effect(end)};
    float kept = end;
    for (int i = kSteps - 1; i > 0; --i) {
      const float at = end * static_cast<float>(i) / kSteps;
      seen = covering(seen, {effect(at), effect(at)});
      if (!(seen.high - seen.low < tolerance)) break;
      kept = at;
    }
    return kept;
  };
  return {trimmed(range.low), trimmed(range.high)};
}

}  // namespace

RangeChooser::RangeChooser(const Graph& graph, const Target& target, const RangeGoal& goal, const Scopes& scopes)
    : method_(goal.method),
      settings_{.levels = goal.wide ? 1 << 16 : 1 << 8, .symmetric = target.activations.symmetric},
      sees_through_(goal.refined) {
  settings_.clips_evenly = target.activations.clips_evenly;
  settings_.percentile = goal.percentile.value_or(settings_.percentile);
  follow_overrides(graph, target, scopes);
}

void RangeChooser::follow_overrides(const Graph& graph, const Target& target, const Scopes& scopes) {
  const std::vector<NodeId> order = ordered_nodes(graph);
  for (const Scopes::Overridden& overridden : scopes.overrides) {
    const Override& settings = overridden.settings;
    const auto apply = [&](const std::string& value, bool is_result) {
      if (settings.method) methods_[value] = *settings.method;
      if (settings.range && is_result) fixed_[value] = *settings.range;
    };
    if (!overridden.tensor.empty()) apply(overridden.tensor, true);
    for (const NodeId id : order) {
      const Node& node = graph.node(id);
      if (!overridden.covers(node) || node.output() == kNone) continue;
      for (const int index : data_inputs(node)) apply(graph.value(node.input(index)).name(), false);
      apply(graph.value(node.output()).name(), true);
      const Chain fused =
          chain_after(graph, node.output(), [&](const Node& next) { return target.fused.contains(next.op); });
      apply(graph.value(fused.end).name(), true);
    }
  }
}

bool RangeChooser::needs_histograms() const {
  const auto reads = [](Method method) { return method != Method::automatic && needs_histogram(method); };
  return reads(method_) || std::ranges::any_of(methods_, [&](const auto& entry) { return reads(entry.second); });
}

Method RangeChooser::method_of(const std::string& value) const {
  const auto own = methods_.find(value);
  return own != methods_.end() ? own->second : method_;
}

bool RangeChooser::is_free(const std::string& value) const {
  return sees_through_ && !is_fixed(value) && method_of(value) == Method::automatic;
}

Ranges RangeChooser::choose_all(const Graph& graph, const StatisticsData& statistics, int threads) const {
  Ranges ranges = fixed_;
  std::vector<std::pair<ValueId, Range*>> pending;
  for (const auto& [name, gathered] : statistics.values) {
    const ValueId id = graph.find_value(name);
    if (id != kNone && gathered.sketch.count() > 0 && !fixed_.contains(name)) pending.emplace_back(id, &ranges[name]);
  }
  parallel_for(pending.size(), threads, [&](std::size_t index) {
    const auto [id, range] = pending[index];
    const std::string& name = graph.value(id).name();
    *range = choose(graph, id, statistics.values.at(name).sketch, method_of(name));
  });
  complete_ranges(graph, ranges);
  return ranges;
}

Range RangeChooser::choose(const Graph& graph, ValueId value, const Sketch& sketch, Method method) const {
  RangeSettings settings = settings_;
  const bool by_effect = sees_through_ && (method == Method::automatic || is_free(graph.value(value).name()));
  if (by_effect) settings.effect = effect_after(graph, value);
  if (method != Method::automatic && sketch.has_histogram()) return choose_range(sketch, method, settings);
  const Range extremes = choose_range(sketch, Method::minmax, settings);
  return settings.effect ? without_flat_ends(extremes, settings.effect, settings.levels) : extremes;
}

const ValueStatistics* statistics_of(const StatisticsData& statistics, const Value& value) {
  const auto found = statistics.values.find(value.name());
  return found != statistics.values.end() && found->second.sketch.count() > 0 ? &found->second : nullptr;
}

AllChannelFacts channel_facts(const StatisticsData& statistics) {
  AllChannelFacts all;
  for (const auto& [name, gathered] : statistics.values) {
    if (!gathered.channels || !gathered.channels->usable()) continue;
    const ChannelSketch& sketch = *gathered.channels;
    all[name] = {sketch.axis(), sketch.extremes(), sketch.means(), sketch.variances()};
  }
  return all;
}

Sizes measured_sizes(const Graph& graph, const StatisticsData& statistics) {
  return estimate_sizes(graph, [&](ValueId id) -> std::optional<double> {
    const ValueStatistics* gathered = statistics_of(statistics, graph.value(id));
    if (gathered == nullptr) return std::nullopt;
    return gathered->growth * static_cast<double>(gathered->sketch.count() + gathered->sketch.non_finite()) /
           static_cast<double>(gathered->calls);
  });
}

}  // namespace octile
