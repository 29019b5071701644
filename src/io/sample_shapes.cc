#include "io/sample_shapes.h"

#include "io/onnx.h"

namespace octile {

Graph with_shapes_of(Graph graph, const Sample& sample) {
  for (const ValueId id : graph.inputs()) {
    Value& input = graph.value(id);
    const auto fed = sample.find(input.name());
    if (fed == sample.end()) continue;
    input.declaration.clear();
    input.shape.emplace();
    for (const std::int64_t size : fed->second.shape()) input.shape->push_back({.size = size});
  }
  infer_shapes(graph);
  return graph;
}

}  // namespace octile
