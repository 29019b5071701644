// ONNX Runtime rewrites a graph before it fuses quantizers, in two ways that would make the plan untrue.

#include <algorithm>
#include <ranges>

#include "emit/writer.h"
#include "graph/convert.h"
#include "graph/elementwise.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

/// With fixed shapes it merges MatMul and the Add of a vector into a Gemm, whose float bias then keeps it float. A bias
/// of the output's rank is left alone.
void keep_matmul_integer(Graph& graph, const Node& matmul) {
  const NodeId reader = graph.sole_reader(matmul.output());
  if (reader == kNone || !graph.node(reader).is("Add")) return;
  const Value& product = graph.value(matmul.output());
  const int side = graph.node(reader).input(0) == matmul.output() ? 1 : 0;
  const ValueId other = graph.node(reader).input(side);
  const Tensor* bias = graph.constant(other);
  if (product.rank().value_or(2) == 2 || (product.fixed_shape() && (bias == nullptr || graph.node(reader).frozen))) {
    if (graph.value(other).rank().value_or(0) > 2) return;
    const ValueId result = matmul.output();
    graph.add_node(matmul.block(), matmul.name() + "_guard", "Sum",
                   {graph.detach_producer(result, matmul.name() + "_product")}, {result});
  } else if (product.fixed_shape() && bias->shape().size() < *product.rank()) {
    Shape shape = bias->shape();
    shape.insert(shape.begin(), *product.rank() - shape.size(), 1);
    graph.set_input(reader, side, graph.add_constant(graph.value(other).name(), bias->reshaped(shape)));
  }
}

/// It moves quantizers across these.
bool lets_quantizers_through(const Graph& graph, const Node& node) {
  return only_moves_values(graph, node) && !node.is("Concat");
}

/// It runs a float node in integer, rounding its weights by itself, if quantizers lie on both sides. A Sum of one
/// input is a copy that it neither drops nor looks through.
void keep_float_nodes_float(Writer& writer, const std::vector<NodeId>& order) {
  Graph& graph = writer.graph;
  std::vector<bool> dequantized(graph.value_limit()), quantized(graph.value_limit());
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const bool is = node.is("DequantizeLinear") || (lets_quantizers_through(graph, node) && dequantized[node.input(0)]);
    if (is) dequantized[node.output()] = true;
  }
  for (const NodeId id : std::views::reverse(order)) {
    const Node& node = graph.node(id);
    const bool through = lets_quantizers_through(graph, node) || clip_bounds(graph, node);
    if (node.is("QuantizeLinear") || (through && quantized[node.output()])) quantized[node.input(0)] = true;
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const bool has_weights = node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm");
    const bool has_kernel =
        has_weights || (writer.target.rule_for(node) != nullptr && !lets_quantizers_through(graph, node));
    if (!has_kernel || is_integer(writer.precision_of(node)) || !quantized[node.output()]) continue;
    const std::vector<int> inputs = has_weights ? std::vector{0} : data_inputs(node);
    if (!std::ranges::all_of(inputs, [&](int index) { return dequantized[node.input(index)]; })) continue;
    // After its activation, which then still fuses.
    const ValueId end =
        chain_after(graph, node.output(), [&](const Node& next) { return clip_bounds(graph, next).has_value(); }).end;
    graph.add_node(node.block(), node.name() + "_guard", "Sum", {graph.detach_producer(end, node.name() + "_float")},
                   {end});
  }
}

}  // namespace

void guard_against_rewrites(Writer& writer) {
  const std::vector<NodeId> order = ordered_nodes(writer.graph);
  keep_float_nodes_float(writer, order);
  for (const NodeId id : order) {
    const Node& node = writer.graph.node(id);
    if (node.is("MatMul") && writer.precision_of(node) == Precision::int8) keep_matmul_integer(writer.graph, node);
  }
}

}  // namespace octile
