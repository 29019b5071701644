#include "calibrate/derive.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/parallel.h"
#include "graph/elementwise.h"

namespace octile {
namespace {

// Each bin's values are taken to lie at this many even points within it.
constexpr std::uint64_t kPoints = 4;
constexpr int kGridSteps = 1024;

struct Weighted {
  float value = 0;
  std::uint64_t count = 0;
};

std::vector<Weighted> mapped_bins(const Sketch& source, const std::function<float(float)>& function) {
  std::vector<Weighted> points = {{function(0), source.zeros()}};
  float edge = std::nanf("");
  float at_edge = 0;
  for (const Sketch::Bin& bin : source.bins()) {
    const float first = bin.low == edge ? at_edge : function(bin.low);
    edge = bin.high;
    at_edge = function(bin.high);
    for (std::uint64_t i = 0; i < kPoints; ++i) {
      points.push_back(
          {std::lerp(first, at_edge, (static_cast<float>(i) + 0.5F) / kPoints), (bin.count + i) / kPoints});
    }
  }
  std::erase_if(points, [](const Weighted& point) { return point.count == 0; });
  return points;
}

/// Moves one value of the fullest bin to each extreme's bin, where none has landed there.
void reach_extremes(Sketch::State& state, const std::function<std::size_t(float)>& bin_of) {
  for (const float end : {state.census.low, state.census.high}) {
    if (end == 0 || state.counts[bin_of(end)] > 0) continue;
    --*std::ranges::max_element(state.counts);
    ++state.counts[bin_of(end)];
  }
}

}  // namespace

Sketch mapped(const Sketch& source, const std::function<float(float)>& function, const Sketch* measured) {
  Sketch plain(false);
  for (int i = 0; measured == nullptr && i <= kGridSteps; ++i) {
    const float value =
        function(std::lerp(source.extremes().low, source.extremes().high, static_cast<float>(i) / kGridSteps));
    plain.add(std::span(&value, 1));
  }
  const Range range = (measured != nullptr ? *measured : plain).extremes();
  const bool all_zero = range == Range{};
  Sketch::State state{false, source.count(), {range.low, range.high, all_zero ? source.count() : 0}};
  if (std::optional<Sketch> counted = Sketch::restore(state)) plain = std::move(*counted);
  if (!source.has_histogram() || all_zero) return plain;

  const BinLayout layout = Sketch::layout_for(state.census);
  const auto bin_of = [&](float value) { return layout.bin_of(std::abs(value)) + (value < 0 ? layout.side() : 0); };
  state.histogram = true;
  state.counts.resize(layout.size());
  for (const Weighted& point : mapped_bins(source, function)) {
    const float value = std::fmin(std::fmax(point.value, range.low), range.high);
    (value == 0 ? state.census.zeros : state.counts[bin_of(value)]) += point.count;
  }
  reach_extremes(state, bin_of);
  return Sketch::restore(std::move(state)).value_or(plain);
}

std::vector<Derivation> thin_out(const Graph& graph, std::vector<TapRequest>& requests) {
  std::map<ValueId, TapRequest*> wanted;
  for (TapRequest& request : requests) wanted[request.value] = &request;
  std::vector<Derivation> derivations;
  std::vector<bool> derived(graph.value_limit());
  const auto is_function = [&](const Node& node) {
    return is_scalar_function(graph, node) && !node.is("Div") && !node.is("Pow");
  };
  for (const TapRequest& request : requests) {
    const Node* maker = graph.producer(request.value);
    // A source must be measured itself, so it cannot be the result of a function.
    if (maker == nullptr || is_function(*maker) || maker->block() != kMainBlock) continue;
    Chain prefix{.source = request.value};
    for (const NodeId id : chain_after(graph, request.value, is_function).nodes) {
      prefix.nodes.push_back(id);
      const auto found = wanted.find(graph.node(id).output());
      if (found == wanted.end() || (found->second->histogram && !request.histogram)) continue;
      derivations.push_back({found->first, request.value, function_of(graph, prefix)});
      derived[found->first] = true;
    }
  }
  for (TapRequest& request : requests) request.histogram = request.histogram && !derived[request.value];
  std::erase_if(requests, [&](const TapRequest& request) { return derived[request.value] && !request.channel_axis; });
  return derivations;
}

void derive(const Graph& graph, std::span<const Derivation> derivations, StatisticsData& statistics, int threads) {
  std::vector<std::optional<Sketch>> sketches(derivations.size());
  parallel_for(derivations.size(), threads, [&](std::size_t index) {
    const Derivation& each = derivations[index];
    const auto source = statistics.values.find(graph.value(each.source).name());
    const auto own = statistics.values.find(graph.value(each.value).name());
    const Sketch* measured = own != statistics.values.end() ? &own->second.sketch : nullptr;
    if (source == statistics.values.end() || source->second.sketch.count() == 0) return;
    if (measured != nullptr && (measured->has_histogram() || !source->second.sketch.has_histogram())) return;
    sketches[index] = mapped(source->second.sketch, each.function, measured);
  });
  for (std::size_t i = 0; i < derivations.size(); ++i) {
    if (!sketches[i]) continue;
    ValueStatistics& filled = statistics.values[graph.value(derivations[i].value).name()];
    filled.sketch = std::move(*sketches[i]);
    filled.calls = statistics.values.at(graph.value(derivations[i].source).name()).calls;
  }
}

}  // namespace octile
