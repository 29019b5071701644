#include "runtime/fixed_noise.h"

#include <cmath>
#include <numbers>
#include <random>

namespace octile {
namespace {

// A prime, so that the noise does not repeat in step with any axis.
constexpr std::int64_t kNoiseLength = 65521;
constexpr std::int64_t kOpsetWithRange = 11;

bool draws_noise(const Node& node) { return node.alive() && node.domain.empty() && node.op.starts_with("Random"); }

Tensor noise_table(const Node& node) {
  std::seed_seq seed(node.name().begin(), node.name().end());
  std::mt19937 engine(seed);
  // The standard distributions differ between libraries.
  const auto uniform = [&] { return (static_cast<float>(engine() >> 9) + 0.5F) * 0x1p-23F; };
  const bool normal = node.op.starts_with("RandomNormal");
  const float offset = node.get(normal ? "mean" : "low", 0.0F);
  const float scale = normal ? node.get("scale", 1.0F) : node.get("high", 1.0F) - offset;
  std::vector<float> values(kNoiseLength);
  for (float& value : values) {
    value = uniform();
    if (normal) value = std::sqrt(-2 * std::log(value)) * std::cos(2 * std::numbers::pi_v<float> * uniform());
    value = offset + scale * value;
  }
  return Tensor::of<float>({kNoiseLength}, values);
}

void read_from_table(Graph& graph, NodeId id) {
  const Node node = graph.node(id);
  graph.remove_node(id);
  const auto add = [&](const char* op, const std::vector<ValueId>& inputs, DataType type = DataType::int64,
                       Attributes attributes = {}) {
    return graph.add_op(node.block(), node.name() + "/" + op, op, inputs, type, std::move(attributes));
  };
  const auto constant = [&](Tensor tensor) { return graph.add_constant(node.name() + "/noise", std::move(tensor)); };
  const auto number = [&](std::int64_t value) { return constant(Tensor::scalar(value)); };

  const ValueId like = node.input(0);
  const auto sizes = node.get<std::vector<std::int64_t>>("shape");
  const ValueId shape = like != kNone ? add("Shape", {like}) : constant(Tensor::of({std::ssize(sizes)}, sizes));
  const ValueId count = add("ReduceProd", {shape}, DataType::int64, {{"keepdims", std::int64_t{0}}});
  const ValueId places = add("Mod", {add("Range", {number(0), count, number(1)}), number(kNoiseLength)});
  const ValueId flat = add("Gather", {constant(noise_table(node)), places}, DataType::float32);
  const bool typed = like != kNone && graph.value(like).type != DataType::undefined;
  const auto usual_type = static_cast<std::int64_t>(typed ? graph.value(like).type : DataType::float32);
  graph.add_node(node.block(), node.name(), "Cast", {add("Reshape", {flat, shape}, DataType::float32)}, node.outputs(),
                 {{"to", node.integer("dtype", usual_type)}});
}

}  // namespace

std::optional<Graph> with_fixed_noise(const Graph& graph) {
  std::optional<Graph> fixed;
  if (graph.opset() < kOpsetWithRange) return fixed;
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) {
    if (draws_noise(graph.node(id))) read_from_table(fixed ? *fixed : fixed.emplace(graph), id);
  }
  return fixed;
}

}  // namespace octile
