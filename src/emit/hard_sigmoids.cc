// Runtimes have no integer HardSigmoid. But clip(alpha * x + beta, 0, 1) is an integer Add: a second DequantizeLinear
// reads the codes with alpha in its scale, and the output's quantizer clips.

#include "emit/writer.h"
#include "graph/order.h"
#include "plan/inherited.h"
#include "plan/scales.h"

namespace octile {
namespace {

/// Whether the quantizer that alone reads the value saturates within 0 and 1.
bool clips_to_unit(const Graph& graph, ValueId value) {
  constexpr float kRounding = 1e-6F;
  const std::optional<Quantizer> quantizer = inherited_quantizer(graph, value);
  return quantizer && span_of(*quantizer).low >= 0 && span_of(*quantizer).high <= 1 + kRounding;
}

void write_as_sum(Graph& graph, NodeId id) {
  Node& node = graph.node(id);
  const std::optional<Quantizer> input = inherited_quantizer(graph, node.input(0));
  const Node* before = graph.producer(node.input(0));
  if (!input || before == nullptr || !before->is("DequantizeLinear") || !clips_to_unit(graph, node.output())) return;
  const auto dequantized = [&](const std::string& name, ValueId codes, float scale, ValueId zero_point) {
    const std::vector inputs = {codes, graph.add_constant(name + "_scale", Tensor::scalar(scale)), zero_point};
    return graph.add_op(node.block(), name + "_DQ", "DequantizeLinear", inputs, DataType::float32);
  };
  const auto code = [&](const char* suffix, std::uint8_t number) {
    return graph.add_constant(node.name() + suffix, Tensor::scalar(number));
  };
  const float slope = input->scales[0] * node.get("alpha", 0.2F);
  graph.set_input(id, 0, dequantized(node.name() + "_slope", before->input(0), slope, before->input(2)));
  graph.set_input(id, 1,
                  dequantized(node.name() + "_offset", code("_one", 1), node.get("beta", 0.5F), code("_zero", 0)));
  node.op = "Add";
  node.attributes.clear();
}

}  // namespace

void write_hard_sigmoids(Writer& writer) {
  for (const NodeId id : ordered_nodes(writer.graph)) {
    const Node& node = writer.graph.node(id);
    if (writer.target.runs_as_sum(node) && writer.precision_of(node) == Precision::int8) write_as_sum(writer.graph, id);
  }
}

}  // namespace octile
