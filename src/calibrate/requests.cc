#include "calibrate/requests.h"

#include <algorithm>
#include <map>

#include "graph/layers.h"
#include "graph/order.h"
#include "plan/placement.h"

namespace octile {
namespace {

class Requests {
 public:
  explicit Requests(const Graph& graph) : graph_(graph) {}

  TapRequest& at(ValueId id) { return requests_.try_emplace(id, TapRequest{id, false}).first->second; }

  /// A layer's input means correct its bias, and its channels' ranges guide equalisation.
  void add_channels_of(NodeId id) {
    const std::optional<Layer> layer = layer_of(graph_, id);
    const ValueId input = graph_.node(id).input(0);
    if (layer && graph_.constant(input) == nullptr && !at(input).channel_axis)
      at(input).channel_axis = layer->input_axis;
  }

  std::vector<TapRequest> list() const {
    std::vector<TapRequest> all;
    for (const auto& entry : requests_) all.push_back(entry.second);
    return all;
  }

 private:
  const Graph& graph_;
  std::map<ValueId, TapRequest> requests_;
};

std::vector<TapRequest> requests_for_placement(const Graph& graph, const Target& target, const Choices& choices,
                                               bool histograms) {
  const Placement placement = place(graph, target, choices);
  Requests requests(graph);
  for (const Group& group : placement.groups) {
    if (placement.sites[group.sites.front()].precision == Precision::dynamic) continue;
    for (const ValueId id : group.measured) requests.at(id).histogram = histograms;
  }
  for (const NodeId id : placement.order) {
    if (!placement.nodes[id].takes_quantizers() || is_recurrent_cell(graph.node(id))) continue;
    requests.add_channels_of(id);
    // Whether its inputs are too unlike to share a scale shows only in their own ranges.
    if (target.fully_integer && graph.node(id).is("Concat")) {
      for (const ValueId input : graph.node(id).inputs()) {
        if (graph.constant(input) == nullptr) requests.at(input).histogram = histograms;
      }
    }
    // In a body, the input may come from outside; only the output shows whether a sample took this branch.
    if (graph.node(id).block() != kMainBlock && counts_as_layer(graph, graph.node(id)))
      requests.at(placement.exits[id]);
  }
  return requests.list();
}

}  // namespace

std::vector<TapRequest> requests_for_everything(const Graph& graph) {
  Requests requests(graph);
  const auto add = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      if (id == kNone || graph.value(id).type != DataType::float32) continue;
      if (graph.producer(id) != nullptr || !graph.value(id).uses().empty()) requests.at(id).histogram = true;
    }
  };
  add(graph.inputs());
  for (const NodeId id : ordered_nodes(graph)) {
    add(graph.node(id).outputs());
    for (const BlockId body : graph.node(id).bodies()) add(graph.block(body).inputs());
    requests.add_channels_of(id);
  }
  return requests.list();
}

void add_channels_for_equalising(const Graph& graph, std::vector<TapRequest>& requests) {
  for (TapRequest& request : requests) {
    const Node* maker = graph.producer(request.value);
    if (!request.channel_axis && maker != nullptr && (maker->is("Conv") || maker->is("Relu"))) request.channel_axis = 1;
  }
}

void add_image_channels(const Graph& graph, std::vector<TapRequest>& requests) {
  const auto slices = [&](Use use) { return graph.node(use.node).is("Slice"); };
  for (TapRequest& request : requests) {
    const Value& value = graph.value(request.value);
    if (!request.channel_axis && value.rank() == 4U && std::ranges::count_if(value.uses(), slices) > 1)
      request.channel_axis = 1;
  }
}

std::vector<TapRequest> requests_for(const Graph& graph, const Target& target, const Choices& choices, bool histograms,
                                     bool for_equalising) {
  // A compiler places the quantizers itself, and needs a range wherever it does.
  std::vector<TapRequest> requests = target.runtime.compiles
                                         ? requests_for_everything(graph)
                                         : requests_for_placement(graph, target, choices, histograms);
  if (for_equalising) add_channels_for_equalising(graph, requests);
  return requests;
}

}  // namespace octile
