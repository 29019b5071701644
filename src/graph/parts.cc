#include "graph/parts.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "graph/convert.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr std::size_t kMostParts = 128;
// A part has at least this many layers, and at most twice as many. Large layers come in fewer.
constexpr std::size_t kUsualLayers = 6, kFewestLayers = 3, kWeightsOfFewest = 120'000'000;
/// Counts as more than any number of tensors, so that no cut goes through it.
constexpr std::int64_t kUncuttable = std::int64_t{1} << 32;

bool may_be_no_tensor(const Graph& graph, ValueId id) {
  const Node* maker = graph.producer(id);
  if (maker == nullptr) return false;
  if (graph.value(id).type != DataType::undefined) return bits_of(graph.value(id).type) < 8;
  return !maker->bodies().empty() || maker->is("Identity") || maker->domain == "ai.onnx.ml" ||
         maker->op.find("Sequence") != std::string::npos || maker->op.starts_with("Optional");
}

/// The main graph's nodes that no input affects, such as a Cast of a weight. Every part may use them.
std::vector<bool> constant_nodes(const Graph& graph) {
  std::vector<bool> constant(graph.node_limit());
  const auto is_fixed = [&](ValueId id) {
    return id == kNone || graph.value(id).is_constant() ||
           (graph.value(id).producer() != kNone && constant[graph.value(id).producer()]);
  };
  const std::vector<NodeId> order = block_orders(graph)[kMainBlock];
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const auto is_output = [&](ValueId output) { return output != kNone && graph.value(output).is_output(); };
    constant[id] = node.bodies().empty() && !node.op.starts_with("Random") &&
                   std::ranges::all_of(node.inputs(), is_fixed) && std::ranges::none_of(node.outputs(), is_output);
  }
  return constant;
}

std::vector<NodeId> varying_nodes(const Graph& graph) {
  std::vector<NodeId> order = block_orders(graph)[kMainBlock];
  std::erase_if(order, [constant = constant_nodes(graph)](NodeId id) { return constant[id]; });
  return order;
}

/// Places in the order of the main graph's nodes.
class Timeline {
 public:
  explicit Timeline(const Graph& graph) : order(varying_nodes(graph)), graph_(graph), places_(graph.node_limit()) {
    for (std::size_t i = 0; i < order.size(); ++i) places_[order[i]] = i;
  }

  std::size_t place_of(NodeId id) const { return places_[outermost(graph_, id)]; }

  /// The values that the main graph takes or computes, and some node reads.
  std::vector<ValueId> values() const {
    std::vector<ValueId> all = graph_.inputs();
    for (const NodeId id : order)
      all.insert(all.end(), graph_.node(id).outputs().begin(), graph_.node(id).outputs().end());
    std::erase_if(all, [&](ValueId id) { return id == kNone || readers_of(id).empty(); });
    return all;
  }

  /// Ascending.
  std::vector<std::size_t> readers_of(ValueId id) const {
    std::vector<std::size_t> places;
    for (const Use use : graph_.value(id).uses()) places.push_back(place_of(use.node));
    if (const auto found = handed_on_.find(id); found != handed_on_.end())
      places.insert(places.end(), found->second.begin(), found->second.end());
    std::ranges::sort(places);
    return places;
  }

  /// A body may give an outer value as its output, without a node that reads it.
  void note_body_outputs() {
    for (const NodeId id : ordered_nodes(graph_)) {
      for (const BlockId body : graph_.node(id).bodies()) {
        for (const ValueId output : graph_.block(body).outputs()) handed_on_[output].push_back(place_of(id));
      }
    }
  }

  const std::vector<NodeId> order;

 private:
  const Graph& graph_;
  std::vector<std::size_t> places_;
  std::map<ValueId, std::vector<std::size_t>> handed_on_;
};

/// Whether the value is a branch that a fused norm adds to the residual stream. The two then count as one.
bool joins_earlier_value(const Graph& graph, const Timeline& timeline, ValueId id) {
  const NodeId reader = graph.sole_reader(id);
  if (reader == kNone || !graph.node(reader).op.starts_with("Skip")) return false;
  return std::ranges::any_of(graph.node(reader).inputs(), [&](ValueId other) {
    return graph.producer(other) != nullptr &&
           timeline.place_of(graph.value(other).producer()) < timeline.place_of(graph.value(id).producer());
  });
}

/// For each place: how many computed values a cut just before it would cross.
std::vector<std::int64_t> crossings(const Graph& graph, const Timeline& timeline) {
  std::vector<std::int64_t> changes(timeline.order.size() + 1);
  for (const ValueId id : timeline.values()) {
    if (graph.value(id).producer() == kNone) continue;
    const std::int64_t weight = may_be_no_tensor(graph, id)                ? kUncuttable
                                : joins_earlier_value(graph, timeline, id) ? 0
                                                                           : 1;
    changes[timeline.place_of(graph.value(id).producer()) + 1] += weight;
    changes[timeline.readers_of(id).back() + 1] -= weight;
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return changes;
}

/// The places at which parts start. `layers` are ascending places.
std::vector<std::size_t> starts_of_parts(const std::vector<std::int64_t>& crossed,
                                         const std::vector<std::size_t>& layers, std::size_t weights) {
  const std::size_t fitting = std::clamp(kWeightsOfFewest * layers.size() / (weights + 1), kFewestLayers, kUsualLayers);
  const std::size_t least = std::max(fitting, layers.size() / kMostParts);
  std::vector<std::size_t> starts = {0};
  for (std::size_t done = 0; done + least < layers.size();) {
    // Between the last layer that the part must have and the last that it may have.
    const std::size_t last = std::min(done + (2 * least), layers.size() - 1);
    std::size_t best = 0;
    for (std::size_t place = layers[done + least - 1] + 1; place <= layers[last]; ++place) {
      if (crossed[place] < (best == 0 ? kUncuttable : crossed[best])) best = place;
    }
    if (best != 0) starts.push_back(best);
    done = best == 0 ? last : static_cast<std::size_t>(std::ranges::lower_bound(layers, best) - layers.begin());
  }
  return starts;
}

}  // namespace

NodeId outermost(const Graph& graph, NodeId id) {
  while (graph.node(id).block() != kMainBlock) id = graph.block(graph.node(id).block()).owner();
  return id;
}

std::vector<Part> cut_into_parts(const Graph& graph, std::span<const Use> readers) {
  Timeline timeline(graph);
  timeline.note_body_outputs();
  std::vector<std::size_t> layers;
  std::size_t weights = 0;
  for (const Use reader : readers) {
    layers.push_back(timeline.place_of(reader.node));
    weights += graph.value(graph.node(reader.node).input(reader.input)).constant.size();
  }
  std::ranges::sort(layers);
  const std::vector<std::size_t> starts = starts_of_parts(crossings(graph, timeline), layers, weights);

  std::vector<Part> parts(starts.size());
  const auto part_at = [&](std::size_t place) {
    return &parts[std::ranges::upper_bound(starts, place) - starts.begin() - 1];
  };
  for (std::size_t place = 0; place < timeline.order.size(); ++place)
    part_at(place)->nodes.push_back(timeline.order[place]);
  for (const Use reader : readers) part_at(timeline.place_of(reader.node))->readers.push_back(reader);
  for (const ValueId id : timeline.values()) {
    const NodeId maker = graph.value(id).producer();
    Part* const home = maker == kNone ? nullptr : part_at(timeline.place_of(maker));
    Part* last = home;
    for (const std::size_t place : timeline.readers_of(id)) {
      if (part_at(place) != last) (last = part_at(place))->inputs.push_back(id);
    }
    if (last == home) continue;
    last->spent.push_back(id);
    if (home != nullptr) home->outputs.push_back(id);
  }
  return parts;
}

Sample feed_of(const Graph& graph, const Part& part, const Sample& carried) {
  Sample feed;
  for (const ValueId id : part.inputs) feed[graph.value(id).name()] = carried.at(graph.value(id).name());
  return feed;
}

void release_weights(const Graph& graph) {
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) release_mapped(graph.value(id).constant);
}

Graph graph_of(const Graph& graph, const Part& part, const Sample& feed, std::vector<ValueId> outputs) {
  Graph cut = graph;
  std::vector<bool> inside = constant_nodes(graph);
  for (const NodeId id : part.nodes) inside[id] = true;
  cut.set_outputs(kMainBlock, std::move(outputs));
  for (NodeId id = 0; id < static_cast<NodeId>(cut.node_limit()); ++id) {
    if (cut.node(id).block() == kMainBlock && !inside[id]) cut.remove_node(id);
  }
  for (const ValueId id : part.inputs) {
    if (graph.value(id).is_input()) continue;
    Value& input = cut.value(id);
    input.type = feed.at(input.name()).type();
    input.shape = Dimensions(feed.at(input.name()).shape().size());
    input.declaration.clear();
  }
  cut.set_inputs(kMainBlock, part.inputs);
  remove_unused(cut);
  return cut;
}

}  // namespace octile
