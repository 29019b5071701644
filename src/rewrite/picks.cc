#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {

bool slice_picks(Rewriting& model) {
  Graph& graph = model.graph;
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* gather = model.changeable(id, "Gather");
    const Tensor* index = gather != nullptr ? graph.constant(gather->input(1)) : nullptr;
    if (index == nullptr || !index->shape().empty()) continue;
    const ValueId input = gather->input(0), output = gather->output();
    const std::optional<Shape> shape = graph.value(input).fixed_shape();
    if (!shape || graph.value(input).type != DataType::float32 || graph.value(input).is_constant()) continue;
    const std::int64_t axis = axis_of(graph, *gather, 0), size = (*shape)[axis];
    const std::int64_t first = (to_integers(*index)[0] + size) % size;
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
    changed = true;
  }
  return changed;
}

}  // namespace octile::rewrites
