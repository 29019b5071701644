// OpenVINO carries a quantizer through the operators that only move values. It does not see that a pair after one is
// on the same grid, and would round every element again.

#include <algorithm>

#include "backends/openvino/backend.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "plan/inherited.h"

namespace octile {

void drop_carried_pairs(Graph& graph) {
  std::vector<std::optional<Quantizer>> grids(graph.value_limit());  // by value: what its numbers are rounded to
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    if (!node.alive() || node.output() == kNone) continue;
    if (node.is("DequantizeLinear")) grids[node.output()] = quantizer_of_node(graph, node);
    const std::vector<int> inputs = data_inputs(node);
    const std::optional<Quantizer> grid = inputs.empty() ? std::nullopt : grids[node.input(inputs[0])];
    const auto is_on_grid = [&](int index) {
      const std::optional<Quantizer>& own = grids[node.input(index)];
      return own && grid && same_grid(*own, *grid) && graph.block_of(node.input(index)) == node.block();
    };
    if (!only_moves_values(graph, node) || !grid || !std::ranges::all_of(inputs, is_on_grid)) continue;
    for (const ValueId output : node.outputs()) {
      const NodeId quantize = graph.sole_reader(output);
      const std::optional<Quantizer> next = quantize != kNone ? inherited_quantizer(graph, output) : std::nullopt;
      const NodeId dequantize = next ? graph.sole_reader(graph.node(quantize).output()) : kNone;
      if (!next || dequantize == kNone || !same_grid(*next, *grid)) continue;
      const ValueId rounded = graph.node(dequantize).output();
      if (graph.value(rounded).is_output()) continue;
      graph.replace_uses(rounded, output);
      graph.remove_node(dequantize);
      graph.remove_node(quantize);
      grids[output] = grid;
    }
  }
}

}  // namespace octile
