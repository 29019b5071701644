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

bool convolve_pools(Rewriting& model) {
  Graph& graph = model.graph;
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const Node* pool = model.changeable(id, "GlobalAveragePool");
    if (pool == nullptr || channel_count(graph, pool->input(0)) == 0) continue;
    const ValueId input = pool->input(0), output = pool->output();
    const Shape shape = graph.value(input).fixed_shape().value_or(Shape());
    if (shape.size() != 4) continue;
    const std::vector<std::string> origins = model.remove(std::array{id});
    const auto average = [&](const std::string& name, ValueId from, ValueId to, const Integers& kernel) {
      const std::int64_t taps = kernel[0] * kernel[1];
      const std::vector<float> shares(shape[1] * taps, 1 / static_cast<float>(taps));
      const ValueId weight =
          graph.add_constant(name + "_weight", Tensor::of({shape[1], 1, kernel[0], kernel[1]}, shares));
      model.add(name, "Conv", {from, weight}, to, origins, {{"group", shape[1]}, {"kernel_shape", kernel}});
    };
    // One kernel over the whole map would be as large as the map.
    const ValueId rows = model.value_of_function(graph.value(output).name() + "_rows", input, std::identity());
    graph.value(rows).shape = Dimensions{{.size = shape[0]}, {.size = shape[1]}, {.size = shape[2]}, {.size = 1}};
    average(origins[0] + "/rows", input, rows, {1, shape[3]});
    average(origins[0], rows, output, {shape[2], 1});
    changed = true;
  }
  return changed;
}

}  // namespace octile::rewrites
