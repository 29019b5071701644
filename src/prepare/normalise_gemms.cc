#include "graph/convert.h"
#include "graph/layers.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

void join_bias(Graph& graph, const Layer& layer) {
  Node& matmul = graph.node(layer.node);
  const NodeId follower = foldable_follower(graph, layer.node);
  if (follower == kNone || !graph.node(follower).is("Add")) return;
  if (matmul.input(0) == kNone || graph.value(matmul.input(0)).rank() != 2) return;
  const Node& add = graph.node(follower);
  const ValueId bias = add.input(add.input(0) == matmul.output() ? 1 : 0);
  if (!channel_values(graph.constant(bias), 2, layer.outputs)) return;
  matmul.op = "Gemm";
  graph.set_input(layer.node, 2, bias);
  absorb_follower(graph, layer.node, follower);
}

/// Moves the attribute into the input that it multiplies, if that is a constant.
bool fold_factor(Graph& graph, NodeId id, const std::string& attribute, std::size_t input) {
  Node& gemm = graph.node(id);
  const float factor = gemm.get(attribute, 1.0F);
  const Tensor* constant = graph.constant(gemm.input(input));
  if (constant == nullptr && gemm.input(input) != kNone) return false;
  gemm.attributes.erase(attribute);
  if (constant == nullptr || factor == 1.0F) return false;
  std::vector<float> values = to_floats(*constant);
  for (float& value : values) value *= factor;
  replace_constant(graph, id, input, Tensor::of(constant->shape(), values));
  return true;
}

void flatten_bias(Graph& graph, const Layer& layer) {
  const Tensor* bias = graph.constant(graph.node(layer.node).input(2));
  const Shape flat = {static_cast<std::int64_t>(layer.outputs)};
  if (bias == nullptr || bias->shape() == flat) return;
  if (const auto values = channel_values(bias, 2, layer.outputs)) {
    replace_constant(graph, layer.node, 2, Tensor::of(flat, *values));
  }
}

}  // namespace

bool normalise_gemms(Graph& graph) {
  bool changed = false;
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    const std::optional<Layer> layer = node.alive() && !node.frozen ? layer_of(graph, id) : std::nullopt;
    if (!layer) continue;
    if (node.is("MatMul")) join_bias(graph, *layer);
    if (!node.is("Gemm")) continue;
    changed |= fold_factor(graph, id, "alpha", 1);
    changed |= fold_factor(graph, id, "beta", 2);
    flatten_bias(graph, *layer);
  }
  return changed;
}

}  // namespace octile
