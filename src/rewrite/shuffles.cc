// A ShuffleNet copies every channel three times in each block: to join, to shuffle and to split. But a convolution can
// write its channels in any order, and read them in any. So each writes those for one reader next to each other, and
// each reader joins the few runs that it needs.

#include <algorithm>
#include <ranges>
#include <set>

#include "rewrite/channel_moves.h"
#include "rewrite/channel_set.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

// Each run is a Slice, and more of them than this would cost more than the shuffle.
constexpr std::size_t kMostRuns = 16;

struct Reordered {
  ChannelSet set;
  ChannelOrder order;
};

struct Run {
  ValueId source = kNone;
  std::size_t first = 0, count = 0;  // in the source's new order
};

class Unshuffler {
 public:
  Unshuffler(Rewriting& model, const ChannelMoves& moves)
      : model_(model), graph_(model.graph), moves_(moves), inside_(moves.nodes.begin(), moves.nodes.end()) {}

  bool run() {
    order_sources();
    std::vector<Reordered> sinks;
    std::vector<std::vector<Run>> runs;
    for (const ChannelMoves::Sink& sink : moves_.sinks) {
      runs.push_back(runs_of(sink, sinks.emplace_back(order_sink(sink)).order));
      if (runs.back().size() > kMostRuns) return false;
    }

    std::vector<std::string> names;
    for (const ChannelMoves::Sink& sink : moves_.sinks) names.push_back(graph_.producer(sink.value)->name());
    origins_ = model_.remove(moves_.nodes);
    for (const auto& [value, source] : sources_) written_[value] = moved(value, source);
    for (std::size_t i = 0; i < sinks.size(); ++i) join(runs[i], moved(moves_.sinks[i].value, sinks[i]), names[i]);
    return true;
  }

 private:
  /// Whether nothing but convolutions and the shuffle itself cares about the set's order.
  bool is_free(const ChannelSet& set) const {
    return !set.has_output && std::ranges::all_of(set.exits, [&](Use use) { return inside_.contains(use.node); });
  }

  void order_sources() {
    std::map<ValueId, std::vector<std::vector<std::size_t>>> readers;  // by source and channel: the sinks
    for (std::size_t sink = 0; sink < moves_.sinks.size(); ++sink) {
      for (const ChannelSource& each : moves_.sinks[sink].channels) {
        readers[each.value].resize(channel_count(graph_, each.value));
        readers[each.value][each.channel].push_back(sink);
      }
    }
    for (const auto& [value, sinks] : readers) {
      Reordered& source = sources_[value] = {channel_set(model_, value), ChannelOrder::unchanged(sinks.size())};
      const auto is_source = [&](ValueId id) { return readers.contains(id); };
      if (is_free(source.set) && source.set.entries.empty() && std::ranges::count_if(source.set.values, is_source) == 1)
        std::ranges::stable_sort(
            source.order.from, {}, [&by = sinks](std::size_t c) -> auto& { return by[c]; });
      std::vector<std::size_t>& places = places_[value] = source.order.from;
      for (std::size_t place = 0; place < places.size(); ++place) places[source.order.from[place]] = place;
    }
  }

  Reordered order_sink(const ChannelMoves::Sink& sink) const {
    Reordered result{channel_set(model_, sink.value), ChannelOrder::unchanged(sink.channels.size())};
    const auto is_source = [&](ValueId id) { return sources_.contains(id); };
    if (is_free(result.set) && result.set.entries.size() == 1 && std::ranges::none_of(result.set.values, is_source)) {
      std::ranges::stable_sort(result.order.from, {}, [&](std::size_t c) {
        const ChannelSource& each = sink.channels[c];
        return std::pair(each.value, places_.at(each.value)[each.channel]);
      });
    }
    return result;
  }

  std::vector<Run> runs_of(const ChannelMoves::Sink& sink, const ChannelOrder& order) const {
    std::vector<Run> runs;
    for (const std::size_t c : order.from) {
      const ChannelSource& each = sink.channels[c];
      const std::size_t place = places_.at(each.value)[each.channel];
      if (runs.empty() || runs.back().source != each.value || runs.back().first + runs.back().count != place)
        runs.push_back({each.value, place});
      ++runs.back().count;
    }
    return runs;
  }

  ValueId moved(ValueId value, const Reordered& how) {
    return how.order.is_unchanged() ? value : reorder(model_, how.set, how.order, "_reordered").at(value);
  }

  void join(const std::vector<Run>& runs, ValueId output, const std::string& name) {
    if (runs.size() == 1)
      return model_.add_slice(written_.at(runs[0].source), runs[0].first, runs[0].count, output, origins_);
    std::vector<ValueId> parts;
    for (const Run& run : runs) {
      const ValueId source = parts.emplace_back(written_.at(run.source));
      if (run.count == channel_count(graph_, source)) continue;
      parts.back() =
          model_.value_of_channels(graph_.value(source).name() + "_part", channels_of(source, run.first, run.count));
      model_.add_slice(source, run.first, run.count, parts.back(), origins_);
    }
    model_.add(name, "Concat", parts, output, origins_, {{"axis", std::int64_t{1}}});
  }

  Rewriting& model_;
  Graph& graph_;
  const ChannelMoves& moves_;
  std::set<NodeId> inside_;
  std::map<ValueId, Reordered> sources_;
  std::map<ValueId, std::vector<std::size_t>> places_;  // by source and channel: where it comes to lie
  std::map<ValueId, ValueId> written_;                  // by source: its form in the new order
  std::vector<std::string> origins_;
};

}  // namespace

bool remove_shuffles(Rewriting& model) {
  bool changed = false;
  // A set that another shuffle reads is never reordered, so each one's sources stay as they were found.
  for (const ChannelMoves& moves : find_shuffles(model)) changed |= Unshuffler(model, moves).run();
  return changed;
}

}  // namespace octile::rewrites
