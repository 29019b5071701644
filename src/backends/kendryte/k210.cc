// What the K210's KPU takes, and how our ranges get through nncase 1.x, which discards Q/DQ scales.

#include <algorithm>
#include <cmath>
#include <limits>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"
#include "graph/order.h"

namespace octile::kendryte {
namespace {

using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kKpuMemory = std::int64_t{2} << 20;
constexpr std::int64_t kMostChannels = 1024, kLeastSide = 4, kMostHeight = 256, kMostWidth = 512;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

/// The KPU stores rows in lines of 64 bytes, which two or four narrow channels share.
std::int64_t kpu_bytes(std::int64_t channels, std::int64_t height, std::int64_t width) {
  const std::int64_t sharing = width <= 16 ? 4 : width <= 32 ? 2 : 1;
  return (channels + sharing - 1) / sharing * height * ((width + 63) / 64) * 64;
}

/// Of a convolution's input and output together. It errs low where pooling may fuse and shrink the output.
std::int64_t kpu_bytes(const Graph& graph, const Node& conv) {
  const Shape in = shape_of(graph, conv.input(0)), out = shape_of(graph, conv.output());
  NodeId next = graph.sole_reader(conv.output());
  for (int steps = 0; steps < 4 && next != kNone && !graph.node(next).op.ends_with("Pool"); ++steps) {
    const Node& reader = graph.node(next);
    next = reader.is("Conv") ? kNone : graph.sole_reader(reader.output());
  }
  const std::int64_t shrink = next == kNone ? 1 : 4;
  return kpu_bytes(in[1], in[2], in[3]) + kpu_bytes(out[1], out[2] / shrink, out[3] / shrink);
}

std::vector<NodeId> kpu_convolutions(const Graph& graph) {
  std::vector<NodeId> nodes = ordered_nodes(graph);
  std::erase_if(nodes, [&](NodeId id) {
    const Node& node = graph.node(id);
    return !node.is("Conv") || !graph.value(node.input(0)).fixed_shape() || !graph.value(node.output()).fixed_shape() ||
           !why_not_on_kpu(graph, node).empty();
  });
  return nodes;
}

/// The bounds of a Relu, or of a Clip by constants.
std::optional<Range> bounds_of(const Graph& graph, const Node& node) {
  if (node.is("Relu")) return Range{0, kInfinity};
  if (!node.is("Clip")) return std::nullopt;
  Range bounds{-kInfinity, kInfinity};
  for (const auto& [id, bound] : {std::pair{node.input(1), &bounds.low}, {node.input(2), &bounds.high}}) {
    if (id == kNone) continue;
    if (graph.constant(id) == nullptr) return std::nullopt;
    *bound = to_floats(*graph.constant(id)).at(0);
  }
  return bounds;
}

/// The widest range within `range` that has zero on one of its 256 levels. The KPU's activation table starts at the
/// lower bound, rounded, so a bound between two levels would shift every value.
Range on_grid(Range range) {
  if (range.low >= 0 || range.high <= 0) return range;
  const float exact = 255 * -range.low / (range.high - range.low);
  const float zero = std::clamp(exact < 127.5F ? std::floor(exact) : std::ceil(exact), 0.0F, 255.0F);
  const float step = exact < 127.5F ? range.high / (255 - zero) : -range.low / zero;
  return {-zero * step, (255 - zero) * step};
}

void add_clip(Graph& graph, const std::string& name, ValueId input, ValueId output, Range range) {
  graph.add_node(kMainBlock, name, "Clip",
                 {input, graph.add_constant(name + "/low", Tensor::scalar(range.low)),
                  graph.add_constant(name + "/high", Tensor::scalar(range.high))},
                 {output});
}

}  // namespace

std::string why_not_on_kpu(const Graph& graph, const Node& conv) {
  const Tensor* weight = graph.constant(conv.input(1));
  if (weight == nullptr) return "its weights are computed";
  const Shape in = shape_of(graph, conv.input(0)), out = shape_of(graph, conv.output());
  if (in.size() != 4) return "it is not two-dimensional";
  const std::int64_t height = weight->shape()[2], width = weight->shape()[3], groups = conv.integer("group", 1);
  if (height != width || (height != 1 && height != 3)) {
    return text("its kernel is {}x{}, not 1x1 or 3x3", height, width);
  }
  if (groups != 1 && (groups != in[1] || groups != out[1])) return "it has groups but is not depthwise";
  if (std::max(in[1], out[1]) > kMostChannels) return text("it has over {} channels", kMostChannels);
  if (std::min(in[2], in[3]) < kLeastSide || in[2] > kMostHeight || in[3] > kMostWidth) {
    return text("its input is {}x{}, outside {}x{} to {}x{}", in[2], in[3], kLeastSide, kLeastSide, kMostHeight,
                kMostWidth);
  }
  return "";
}

void check_kpu_memory(const Graph& graph) {
  for (const NodeId id : kpu_convolutions(graph)) {
    const Node& conv = graph.node(id);
    const auto dilations = conv.get<Integers>("dilations");
    const bool dilated = std::ranges::any_of(dilations, [](std::int64_t step) { return step > 1; });
    if (dilated || kpu_bytes(graph, conv) <= kKpuMemory) continue;  // nncase splits a dilated one into batches
    fail_limit(
        "the input {} and output {} of node '{}' take {} together, and the k210's KPU has {}. Use a smaller input or "
        "fewer channels",
        shape_text(shape_of(graph, conv.input(0))), shape_text(shape_of(graph, conv.output())), conv.name(),
        size_text(static_cast<std::uint64_t>(kpu_bytes(graph, conv))), size_text(kKpuMemory));
  }
}

std::string largest_feature_maps(const Graph& graph) {
  const std::vector<NodeId> nodes = kpu_convolutions(graph);
  if (nodes.empty()) return "";
  const auto bytes = [&](NodeId id) { return static_cast<std::uint64_t>(kpu_bytes(graph, graph.node(id))); };
  const NodeId largest = std::ranges::max(nodes, {}, bytes);
  return text(" (the largest are those of node '{}', {} or more of {})", graph.node(largest).name(),
              size_text(bytes(largest)), size_text(kKpuMemory));
}

std::map<ValueId, Range> clip_to_ranges(Graph& graph, const std::map<std::string, Range>& ranges) {
  std::map<ValueId, Range> clipped;
  for (const NodeId id : kpu_convolutions(graph)) {
    const ValueId sum = graph.node(id).output();
    const NodeId reader = graph.sole_reader(sum);
    const std::optional<Range> own = reader == kNone ? std::nullopt : bounds_of(graph, graph.node(reader));
    const ValueId result = own ? graph.node(reader).output() : sum;
    const auto found = ranges.find(graph.value(result).name());
    if (found == ranges.end()) continue;
    Range range = found->second;
    if (own) range = {std::max(range.low, own->low), std::min(range.high, own->high)};
    if (!(range.low < range.high)) continue;
    range = on_grid(range);

    const std::string name = own ? graph.node(reader).name() : graph.node(id).name() + "/range";
    if (own) graph.remove_node(reader);
    add_clip(graph, name, own ? sum : graph.detach_producer(sum, name + "_input"), result, range);
    clipped[result] = range;
  }
  return clipped;
}

std::vector<std::string> short_of_bounds(const Graph& graph, const std::map<ValueId, Range>& bounds,
                                         std::span<const Sample> samples, const SessionSettings& settings) {
  std::map<ValueId, Range> reached;  // from zero, as nncase widens every range to hold it
  std::vector<Tap> taps;
  taps.reserve(bounds.size());
  for (const auto& [id, range] : bounds) {
    taps.push_back({.value = id, .observe = [&seen = reached[id]](const Activation& activation, void*) {
                      if (activation.values.empty()) return;
                      const auto [low, high] = std::ranges::minmax(activation.values);
                      seen = {std::min(seen.low, low), std::max(seen.high, high)};
                    }});
  }
  const Session session(graph, settings, std::move(taps));
  for (const Sample& sample : samples) session.run(sample);

  std::vector<std::string> names;
  for (const auto& [id, range] : bounds) {
    const float slack = (range.high - range.low) / 100;
    if (reached[id].low > range.low + slack || reached[id].high < range.high - slack) {
      names.push_back(graph.value(id).name());
    }
  }
  return names;
}

}  // namespace octile::kendryte
