#include "runtime/without_fp4.h"

#include "graph/convert.h"

namespace octile {

std::optional<Graph> without_fp4(const Graph& graph) {
  std::optional<Graph> wider;
  for (NodeId id = 0; static_cast<std::size_t>(id) < graph.node_limit(); ++id) {
    const Node& node = graph.node(id);
    const Tensor* codes = node.alive() && node.is("DequantizeLinear") ? graph.constant(node.input(0)) : nullptr;
    if (codes == nullptr || codes->type() != DataType::float4e2m1 || node.input(2) != kNone) continue;
    if (!wider) wider = graph;
    wider->set_constant(node.input(0), converted(*codes, DataType::float8e4m3fn));
    const Tensor* scales = graph.constant(node.input(1));
    if (scales != nullptr && scales->type() == DataType::float8e8m0)
      wider->set_constant(node.input(1), converted(*scales, static_cast<DataType>(node.integer("output_dtype", 1))));
  }
  return wider;
}

}  // namespace octile
