#include <algorithm>

#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

bool averages_all_positions(const Graph& graph, const Node& mean) {
  const auto rank = static_cast<std::int64_t>(graph.value(mean.input(0)).rank().value_or(0));
  const Tensor* given = graph.constant(mean.input(1));
  Integers axes = given != nullptr ? to_integers(*given) : mean.get<Integers>("axes");
  for (std::int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  std::ranges::sort(axes);
  // With three axes the last is more likely a transformer's features, and the mean a part of a norm.
  return rank == 4 && axes == Integers{2, 3} && channel_count(graph, mean.input(0)) > 0;
}

}  // namespace

bool pool_means(Rewriting& model) {
  Graph& graph = model.graph;
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* mean = model.changeable(id, "ReduceMean");
    if (mean == nullptr || !averages_all_positions(graph, *mean)) continue;
    const ValueId input = mean->input(0), output = mean->output();
    const bool flattens = mean->integer("keepdims", 1) == 0;
    const std::vector<std::string> origins = model.remove(std::array{id});
    Dimensions shape = graph.value(input).shape.value_or(Dimensions(4));
    shape[2] = shape[3] = {.size = 1};
    const ValueId pooled =
        flattens ? model.value_in_shape(graph.value(output).name() + "_pooled", output, shape, -1, 1) : output;
    model.add(origins[0], "GlobalAveragePool", {input}, pooled, origins);
    if (flattens) model.add(origins[0] + "/Flatten", "Flatten", {pooled}, output, origins);
    changed = true;
  }
  return changed;
}

}  // namespace octile::rewrites
