#include "rewrite/channel_moves.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "graph/convert.h"
#include "graph/operators.h"

namespace octile {
namespace {

/// A tensor seen as an array of whole planes. An open or larger batch counts as 1, and must stay on axis 0.
struct Planes {
  Shape shape;  // of the axes before the plane
  std::vector<ChannelSource> planes;
  Dimensions plane;
  Dimension batch;
};

std::size_t count_between(const Shape& shape, std::size_t first, std::size_t last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

/// The shape of the axes before the plane, if the value is made of such planes.
std::optional<Shape> outer_shape(const Value& value, const Planes& like) {
  if (!value.shape || value.shape->empty()) return std::nullopt;
  Shape shape;
  for (const Dimension& each : *value.shape) shape.push_back(each.size);
  if (like.batch.size != 1) {
    if (std::max<std::int64_t>(shape[0], -1) != std::max<std::int64_t>(like.batch.size, -1)) return std::nullopt;
    shape[0] = 1;
  }
  if (std::ranges::min(shape) < 1) return std::nullopt;
  std::int64_t wanted = 1, found = 1;
  for (const Dimension& each : like.plane) wanted *= each.size;
  for (; found < wanted && !shape.empty(); shape.pop_back()) found *= shape.back();
  return found == wanted ? std::optional(shape) : std::nullopt;
}

std::vector<ChannelSource> taken(const Planes& from, std::size_t axis, const Integers& indices) {
  const std::size_t run = count_between(from.shape, axis + 1, from.shape.size());
  std::vector<ChannelSource> planes;
  for (std::size_t block = 0; block < count_between(from.shape, 0, axis); ++block) {
    for (const std::int64_t index : indices) {
      const std::int64_t row = (static_cast<std::int64_t>(block) * from.shape[axis]) + index;
      std::copy_n(&from.planes[static_cast<std::size_t>(row) * run], run, std::back_inserter(planes));
    }
  }
  return planes;
}

std::vector<ChannelSource> transposed(const Planes& from, const Integers& axes) {
  std::vector<ChannelSource> planes;
  for (std::size_t position = 0; position < from.planes.size(); ++position) {
    std::size_t rest = position, source = 0;
    for (const std::int64_t signed_axis : std::views::reverse(std::span(axes).first(from.shape.size()))) {
      const auto axis = static_cast<std::size_t>(signed_axis), length = static_cast<std::size_t>(from.shape[axis]);
      source += rest % length * count_between(from.shape, axis + 1, from.shape.size());
      rest /= length;
    }
    planes.push_back(from.planes[source]);
  }
  return planes;
}

Integers counted_from(std::int64_t first, std::int64_t count, std::int64_t step = 1) {
  Integers indices;
  for (std::int64_t i = 0; i < count; ++i) indices.push_back(first + (i * step));
  return indices;
}

class Follower {
 public:
  explicit Follower(const Rewriting& model) : model_(model), graph_(model.graph), leaders_(graph_.node_limit()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  std::vector<ChannelMoves> run() {
    std::vector<NodeId> movers = model_.candidates();
    std::erase_if(movers, [&](NodeId id) { return !follow(id); });
    std::map<NodeId, ChannelMoves> regions;
    for (const NodeId id : movers) regions[leader_of(id)].nodes.push_back(id);
    std::vector<ChannelMoves> shuffles;
    for (auto& [leader, region] : regions) {
      const bool turns = std::ranges::any_of(region.nodes, [&](NodeId id) { return graph_.node(id).is("Transpose"); });
      if (turns && add_sinks(region)) shuffles.push_back(std::move(region));
    }
    return shuffles;
  }

 private:
  NodeId leader_of(NodeId id) {
    while (leaders_[id] != id) id = leaders_[id] = leaders_[leaders_[id]];
    return id;
  }

  std::optional<Planes> planes_of(ValueId id) const {
    if (const auto found = moved_.find(id); found != moved_.end()) return found->second;
    const std::size_t channels = channel_count(graph_, id);
    const Dimensions shape = graph_.value(id).shape.value_or(Dimensions());
    if (channels == 0 || !std::ranges::all_of(shape | std::views::drop(2), [](auto& each) { return each.size > 1; }))
      return std::nullopt;
    return Planes{
        {1, shape[1].size}, channels_of(id, 0, channels), Dimensions(shape.begin() + 2, shape.end()), shape[0]};
  }

  std::optional<std::vector<ChannelSource>> concatenated(const Node& node, const Planes& first,
                                                         std::size_t axis) const {
    std::vector<Planes> parts;
    for (const ValueId input : node.inputs()) {
      const std::optional<Planes> part = planes_of(input);
      if (!part || part->plane != first.plane || part->shape.size() != first.shape.size()) return std::nullopt;
      parts.push_back(*part);
    }
    std::vector<ChannelSource> planes;
    const std::size_t blocks = count_between(first.shape, 0, axis);
    for (std::size_t block = 0; block < blocks; ++block) {
      for (const Planes& part : parts) {
        const std::size_t run = part.planes.size() / blocks;
        std::copy_n(&part.planes[block * run], run, std::back_inserter(planes));
      }
    }
    return planes;
  }

  /// The planes of an output of that shape. `offset` is where a Split's output starts.
  std::optional<std::vector<ChannelSource>> result_of(const Node& node, const Planes& from, const Shape& shape,
                                                      std::int64_t offset) const {
    const std::int64_t least_axis = from.batch.size == 1 ? 0 : 1, rank = std::ssize(from.shape);
    if (node.is("Reshape")) return from.planes;
    if (node.is("Transpose")) {
      const auto axes = node.get<Integers>("perm");
      for (std::int64_t i = 0; i < std::ssize(axes); ++i) {
        if ((i < least_axis || i >= rank) && axes[i] != i) return std::nullopt;
      }
      return axes.empty() ? std::nullopt : std::optional(transposed(from, axes));
    }
    const std::vector<Stride> strides = strides_of(graph_, node).value_or(std::vector<Stride>());
    const std::int64_t signed_axis = strides.size() == 1 ? strides[0].axis : axis_of(graph_, node, 0);
    if (signed_axis < least_axis || signed_axis >= rank) return std::nullopt;
    const auto axis = static_cast<std::size_t>(signed_axis);
    const std::int64_t length = from.shape[axis];
    if (node.is("Concat")) return concatenated(node, from, axis);
    Integers indices;
    if (const Tensor* given = node.is("Gather") ? graph_.constant(node.input(1)) : nullptr) {
      indices = to_integers(*given);
      for (std::int64_t& index : indices) index += index < 0 ? length : 0;
    } else if (shape.size() == from.shape.size() && node.is("Split")) {
      indices = counted_from(offset, shape[axis]);
    } else if (shape.size() == from.shape.size() && strides.size() == 1 && strides[0].step > 0) {
      indices = counted_from(strides[0].start + (strides[0].start < 0 ? length : 0), shape[axis], strides[0].step);
    }
    const bool inside = !indices.empty() && std::ranges::min(indices) >= 0 && std::ranges::max(indices) < length;
    return inside ? std::optional(taken(from, axis, indices)) : std::nullopt;
  }

  /// False if the node does anything but move whole planes.
  bool follow(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<Planes> from = only_moves_values(graph_, node) ? planes_of(node.input(0)) : std::nullopt;
    if (!from) return false;
    std::map<ValueId, Planes> results;
    std::int64_t offset = 0;
    for (const ValueId output : node.outputs()) {
      const std::optional<Shape> shape = output == kNone ? std::nullopt : outer_shape(graph_.value(output), *from);
      const auto planes = shape ? result_of(node, *from, *shape, offset) : std::nullopt;
      if (!shape || !planes || planes->size() != element_count(*shape)) return false;
      if (node.is("Split")) offset += (*shape)[static_cast<std::size_t>(axis_of(graph_, node, 0))];
      results[output] = {*shape, *planes, from->plane, from->batch};
    }
    for (const ValueId input : node.inputs()) {
      if (moved_.contains(input)) leaders_[leader_of(graph_.value(input).producer())] = leader_of(id);
    }
    moved_.merge(results);
    return true;
  }

  bool add_sinks(ChannelMoves& region) const {
    for (const NodeId id : region.nodes) {
      for (const ValueId output : graph_.node(id).outputs()) {
        const Value& value = graph_.value(output);
        const auto is_inside = [&](Use use) { return moved_.contains(graph_.node(use.node).output()); };
        if (!value.is_output() && std::ranges::all_of(value.uses(), is_inside)) continue;
        const Planes& result = moved_.at(output);
        if (channel_count(graph_, output) != result.planes.size() ||
            !std::ranges::equal(value.shape.value_or(Dimensions()) | std::views::drop(2), result.plane)) {
          return false;
        }
        region.sinks.push_back({output, result.planes});
      }
    }
    return true;
  }

  const Rewriting& model_;
  const Graph& graph_;
  std::map<ValueId, Planes> moved_;
  std::vector<NodeId> leaders_;  // by node, of its region
};

}  // namespace

std::vector<ChannelMoves> find_shuffles(const Rewriting& model) { return Follower(model).run(); }

}  // namespace octile
