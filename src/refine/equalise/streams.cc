#include "refine/equalise/streams.h"

#include <algorithm>

#include "graph/operators.h"

namespace octile {
namespace {

/// Layers whose input channels lie along one axis of their weight.
std::optional<Layer> rescalable_layer(const Graph& graph, NodeId id) {
  std::optional<Layer> layer = layer_of(graph, id);
  const Node& node = graph.node(id);
  const bool plain = layer && !node.frozen && layer->input_axis != 0 && owns_weight(graph, node) &&
                     (layer->kind != Layer::Kind::conv_transpose || layer->groups == 1);
  return plain ? layer : std::nullopt;
}

bool has_own_bias(const Graph& graph, const Layer& layer) {
  const Node& node = graph.node(layer.node);
  if (node.is("MatMul")) return bias_after(graph, node).node != kNone;
  return graph.constant(node.input(2)) != nullptr &&
         graph.constant(node.input(2))->shape() == Shape{static_cast<std::int64_t>(layer.outputs)};
}

/// Gathers one stream by a walk in both directions.
class StreamWalk {
 public:
  StreamWalk(const Graph& graph, const Layer& first, std::vector<bool>& seen)
      : graph_(graph), channels_(first.inputs), images_(first.is_convolution()), seen_(seen) {
    join(graph.node(first.node).input(0));
  }

  /// Nothing if something touches the stream that a factor would change.
  std::optional<Stream> run() && {
    for (std::size_t next = 0; next < stream_.values.size(); ++next) {
      const ValueId id = stream_.values[next];
      const Value& value = graph_.value(id);
      sound_ = !value.is_output() && value.producer() != kNone && add_writer(id) && sound_;
      for (const Use use : value.uses()) sound_ = add_reader(use) && sound_;
    }
    if (!sound_) return std::nullopt;
    stream_.can_shift =
        stream_.values.size() == 1 && std::ranges::count(stream_.sources, true, &Stream::Source::is_bias) == 1 &&
        std::ranges::all_of(stream_.readers, [&](const Layer& layer) { return has_own_bias(graph_, layer); });
    return std::move(stream_);
  }

 private:
  void join(ValueId id) {
    if (!seen_[id]) stream_.values.push_back(id);
    seen_[id] = true;
  }

  bool commutes(const Node& node) const {
    if (node.frozen) return false;
    if (node.is("Relu") || node.is("LeakyRelu") || node.is("PRelu")) return true;
    if (node.is("Add")) return graph_.constant(node.input(0)) == nullptr && graph_.constant(node.input(1)) == nullptr;
    const bool pools =
        node.is("MaxPool") || node.is("AveragePool") || node.is("GlobalAveragePool") || node.is("Resize");
    return images_ && pools && node.outputs().size() == 1;
  }

  bool pass_through(const Node& node) {
    join(node.input(0));
    if (node.is("Add")) join(node.input(1));
    join(node.output());
    return true;
  }

  bool add_source(Use constant, int axis, bool is_bias = false) {
    const ValueId id = graph_.node(constant.node).input(constant.input);
    if (id == kNone) return true;
    const Tensor* tensor = graph_.constant(id);
    if (tensor == nullptr || tensor->shape().empty()) return false;
    stream_.sources.push_back({constant, axis, is_bias});
    return static_cast<std::size_t>(axis < 0 ? tensor->shape().back() : tensor->shape()[axis]) == channels_;
  }

  bool add_writer(ValueId written) {
    const NodeId id = graph_.value(written).producer();
    const Node& node = graph_.node(id);
    if (commutes(node)) return pass_through(node);
    if (node.frozen) return false;
    if (const std::vector<int> gains = gain_inputs(graph_, node); !gains.empty()) {
      const Tensor* gain = graph_.constant(node.input(gains[0]));
      const bool last_axis = node.is("Mul") || (gain != nullptr && gain->shape().size() == 1);
      return !images_ && last_axis && written == node.output() && add_source({id, gains[0]}, -1) &&
             (gains.size() == 1 || add_source({id, gains[1]}, -1, true));
    }
    if (node.is("Add")) {
      const int side = graph_.constant(node.input(1)) != nullptr ? 1 : 0;
      const ValueId before = node.input(1 - side);
      return !images_ && graph_.sole_reader(before) == id && graph_.producer(before) != nullptr &&
             !commutes(*graph_.producer(before)) && add_source({id, side}, -1, true) && add_writer(before);
    }
    const std::optional<Layer> layer = rescalable_layer(graph_, id);
    if (!layer || layer->is_convolution() != images_) return false;
    stream_.writers.push_back(*layer);
    return add_source({id, 1}, layer->weight_axis) && add_source({id, 2}, -1);
  }

  bool add_reader(Use use) {
    const Node& node = graph_.node(use.node);
    if (reads_only_shape(node)) return true;
    if (commutes(node) && (use.input == 0 || node.is("Add"))) return pass_through(node);
    const std::optional<Layer> layer = rescalable_layer(graph_, use.node);
    if (!layer || use.input != 0 || layer->is_convolution() != images_ || layer->inputs != channels_) return false;
    stream_.readers.push_back(*layer);
    return true;
  }

  const Graph& graph_;
  std::size_t channels_;
  bool images_;  // channels are on axis 1, not the last
  std::vector<bool>& seen_;
  Stream stream_;
  bool sound_ = true;
};

std::optional<Stream> stream_with_added_scaling(const Graph& graph, const Target& target, const Placement& placement,
                                                const PlacedSite& site) {
  if (target.fully_integer || target.runtime.compiles) return std::nullopt;
  Stream stream{.values = {site.value}};
  for (const Use use : site.readers) {
    if (reads_only_shape(graph.node(use.node))) continue;
    const std::optional<Layer> layer = rescalable_layer(graph, use.node);
    if (!layer || use.input != 0) return std::nullopt;
    if (!stream.readers.empty() && layer->input_axis != stream.readers.front().input_axis) return std::nullopt;
    stream.readers.push_back(*layer);
  }
  if (site.produced) {
    const OperatorRule& writer = *target.rule_for(graph.node(placement.writer_of(graph.value(site.value))));
    const bool reshaped =
        writer.role == OperatorRule::Role::pass && !stream.readers.empty() && !stream.readers.front().is_convolution();
    if (!target.channel_scaling_is_free || (writer.ending != Ending::either && !reshaped)) return std::nullopt;
  }
  return stream.readers.empty() ? std::nullopt : std::optional(stream);
}

}  // namespace

std::vector<Stream> find_streams(const Graph& graph, const Target& target, const Placement& placement) {
  std::vector<Stream> streams;
  std::vector<bool> seen(graph.value_limit()), folded(graph.value_limit());
  for (const PlacedSite& site : placement.sites) {
    const auto reader = std::ranges::find_if(
        site.readers, [&](Use use) { return use.input == 0 && rescalable_layer(graph, use.node); });
    if (reader == site.readers.end() || folded[site.value]) continue;
    std::optional<Stream> stream =
        seen[site.value] ? std::nullopt : StreamWalk(graph, *layer_of(graph, reader->node), seen).run();
    if (!stream) stream = stream_with_added_scaling(graph, target, placement, site);
    if (!stream) continue;
    for (const ValueId id : stream->values) folded[id] = true;
    streams.push_back(std::move(*stream));
  }
  return streams;
}

}  // namespace octile
