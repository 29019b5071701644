#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {

namespace {

bool slice_one_position(Rewriting& model, NodeId id, const Tensor& index) {
  Graph& graph = model.graph;
  const Node& gather = graph.node(id);
  const ValueId input = gather.input(0), output = gather.output();
  const std::optional<Shape> shape = graph.value(input).fixed_shape();
  if (!shape || graph.value(input).type != DataType::float32) return false;
  const std::int64_t axis = axis_of(graph, gather, 0), size = (*shape)[axis];
  const std::int64_t first = (to_integers(index)[0] + size) % size;
  Dimensions kept = graph.value(input).shape.value_or(Dimensions());
  kept[axis] = {.size = 1};
  const std::vector<std::string> origins = model.remove(std::array{id});
  const ValueId picked = model.value_of_function(graph.value(output).name() + "_picked", output, std::identity());
  graph.value(picked).shape = std::move(kept);
  const ValueId axes = model.add_integers(origins[0] + "_axes", {axis});
  const std::vector inputs = {input, model.add_integers(origins[0] + "_start", {first}),
                              model.add_integers(origins[0] + "_end", {first + 1}), axes};
  model.add(origins[0] + "/Slice", "Slice", inputs, picked, origins);
  model.add(origins[0], "Squeeze", {picked, axes}, output, origins);
  return true;
}

/// The HTP picks wrong values when the result has more than four axes, as it has in the masks of recent exports.
bool pick_from_a_list(Rewriting& model, NodeId id, const Tensor& index) {
  Graph& graph = model.graph;
  const Node gather = graph.node(id);
  const std::optional<Shape> shape = graph.value(gather.output()).fixed_shape();
  if (!shape || shape->size() <= 4) return false;
  const std::vector<std::int64_t> positions = to_integers(index);
  const std::vector<std::string> origins = model.remove(std::array{id});
  const ValueId picked = graph.add_value_like(gather.output(), graph.value(gather.output()).name() + "_picked");
  graph.value(picked).shape.reset();
  model.add(origins[0], "Gather", {gather.input(0), model.add_integers(origins[0] + "_positions", positions)}, picked,
            origins, {{"axis", axis_of(graph, gather, 0)}});
  model.add(origins[0] + "/Reshape", "Reshape", {picked, model.add_integers(origins[0] + "_shape", *shape)},
            gather.output(), origins);
  return true;
}

}  // namespace

bool slice_picks(Rewriting& model) {
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* gather = model.changeable(id, "Gather");
    const Tensor* constant = gather != nullptr ? model.graph.constant(gather->input(1)) : nullptr;
    if (constant == nullptr || model.graph.value(gather->input(0)).is_constant()) continue;
    const Tensor index = *constant;
    if (index.shape().empty()) changed |= slice_one_position(model, id, index);
    if (index.shape().size() > 1) changed |= pick_from_a_list(model, id, index);
  }
  return changed;
}

}  // namespace octile::rewrites
