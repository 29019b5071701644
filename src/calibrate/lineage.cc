#include "calibrate/lineage.h"

#include <algorithm>
#include <map>
#include <ranges>

#include "calibrate/derive.h"

namespace octile {
namespace {

class Carrier {
 public:
  Carrier(const Graph& graph, StatisticsData& statistics) : graph_(graph), values_(statistics.values) {}

  void carry(const Lineage& lineage) {
    if (std::optional<ValueStatistics> whole = whole_of(lineage)) values_[name_of(lineage.value)] = std::move(*whole);
    std::optional<ChannelSketch> channels = channels_of(lineage);
    if (channels) values_[name_of(lineage.value)].channels = std::move(channels);
  }

 private:
  const std::string& name_of(ValueId id) const { return graph_.value(id).name(); }

  const ValueStatistics* find(ValueId id) const {
    const auto found = values_.find(name_of(id));
    return found != values_.end() ? &found->second : nullptr;
  }

  std::optional<ValueStatistics> whole_of(const Lineage& lineage) const {
    std::optional<ValueStatistics> whole;
    double size = 0;
    for (const ValueId id : lineage.sources) {
      const ValueStatistics* source = find(id);
      if (source == nullptr || source->sketch.count() == 0) return std::nullopt;
      size += source->growth * static_cast<double>(source->sketch.count());
      if (whole) whole->sketch.merge(source->sketch);
      if (!whole) whole = {.sketch = source->sketch, .calls = source->calls};
    }
    if (!whole) return whole;
    whole->growth = lineage.growth * size / static_cast<double>(whole->sketch.count());
    if (lineage.function) whole->sketch = mapped(whole->sketch, lineage.function);
    return whole;
  }

  std::optional<ChannelSketch> channels_of(const Lineage& lineage) const {
    std::vector<ChannelSketch::Line> lines;
    for (const ChannelSource& each : lineage.channels) {
      const ValueStatistics* source = find(each.value);
      if (source == nullptr || !source->channels || source->channels->axis() != lineage.source_axis ||
          each.channel >= source->channels->state().lows.size()) {
        return std::nullopt;
      }
      lines.push_back({&*source->channels, each.channel, each.scale, each.shift});
    }
    return lines.empty() ? std::nullopt : std::optional(ChannelSketch::of_lines(lineage.axis, lines));
  }

  const Graph& graph_;
  std::map<std::string, ValueStatistics>& values_;
};

}  // namespace

std::vector<TapRequest> trace_back(const Graph& prepared, const Rewritten& rewritten,
                                   std::span<const TapRequest> requests) {
  std::map<ValueId, TapRequest> wanted;
  const auto ask_for = [&](ValueId id) -> TapRequest& {
    return wanted.try_emplace(id, TapRequest{id, false}).first->second;
  };
  for (const TapRequest& request : requests) wanted[request.value] = request;
  for (const Lineage& lineage : std::views::reverse(rewritten.lineages)) {
    const auto found = wanted.find(lineage.value);
    if (found == wanted.end()) continue;
    TapRequest& request = found->second;
    for (const ValueId source : lineage.sources) ask_for(source).histogram |= request.histogram;
    if (request.channel_axis != lineage.axis || lineage.channels.empty()) continue;
    for (const ChannelSource& each : lineage.channels) ask_for(each.value).channel_axis = lineage.source_axis;
    request.channel_axis.reset();
  }
  std::vector<TapRequest> traced;
  for (const auto& [id, request] : wanted) {
    if (static_cast<std::size_t>(id) < prepared.value_limit()) traced.push_back(request);
  }
  return traced;
}

void carry_over(const Rewritten& rewritten, StatisticsData& statistics) {
  if (rewritten.made.empty()) return;
  const Graph& graph = rewritten.graph;
  Carrier carrier(graph, statistics);
  for (const Lineage& lineage : rewritten.lineages) carrier.carry(lineage);
  std::erase_if(statistics.values, [&](const auto& entry) {
    const ValueId id = graph.find_value(entry.first);
    return id != kNone && graph.producer(id) == nullptr && !graph.value(id).is_input();
  });
}

}  // namespace octile
