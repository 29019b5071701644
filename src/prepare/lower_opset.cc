// Most versions of ONNX after 19 only let old operators take new types, so a model that uses nothing new just claims
// the older opset.

#include <algorithm>
#include <map>
#include <numbers>

#include "base/fail.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

void spell_out_gelu(Graph& graph, NodeId id) {
  const Node gelu = graph.node(id);
  const ValueId input = gelu.input(0);
  graph.remove_node(id);
  const auto add = [&](const char* op, const std::vector<ValueId>& inputs) {
    const ValueId result = graph.add_op(gelu.block(), gelu.name() + "/" + op, op, inputs, DataType::float32);
    add_origin(graph.node(graph.value(result).producer()), gelu);
    graph.node(graph.value(result).producer()).frozen = gelu.frozen;
    return result;
  };
  const auto number = [&](float value) { return graph.add_constant(gelu.name() + "_constant", Tensor::scalar(value)); };
  constexpr float kRoot = std::numbers::sqrt2_v<float>, kCubic = 0.044715F;
  ValueId gate = kNone;
  if (gelu.get<std::string>("approximate") == "tanh") {
    const ValueId cubic = add("Mul", {add("Pow", {input, number(3)}), number(kCubic)});
    gate = add("Tanh", {add("Mul", {add("Add", {input, cubic}), number(kRoot * std::numbers::inv_sqrtpi_v<float>)})});
  } else {
    gate = add("Erf", {add("Div", {input, number(kRoot)})});
  }
  const ValueId product = add("Mul", {input, add("Add", {gate, number(1)})});
  graph.node(graph.add_node(gelu.block(), gelu.name(), "Mul", {product, number(0.5F)}, {gelu.output()})).frozen =
      gelu.frozen;
}

}  // namespace

bool lower_opset(Graph& graph, std::int64_t target) {
  constexpr std::int64_t kOpsetOfGelu = 20, kNewestKnown = 25;
  // The opset from which each exists, or means what it does now.
  static const std::map<std::string, std::int64_t> kNewSince = {{"AffineGrid", 20},      {"DFT", 20},
                                                                {"GridSample", 20},      {"ImageDecoder", 20},
                                                                {"RegexFullMatch", 20},  {"StringConcat", 20},
                                                                {"StringSplit", 20},     {"GroupNormalization", 21},
                                                                {"Attention", 23},       {"RMSNormalization", 23},
                                                                {"RotaryEmbedding", 23}, {"Swish", 24},
                                                                {"TensorScatter", 24}};
  if (graph.opset() <= target) return false;
  const auto refuse = [&](const std::string& why) {
    fail_input("the target takes opset {} at most, and '{}' has opset {}{}. Export it again with opset {}", target,
               graph.facts.label, graph.opset(), why, target);
  };
  if (graph.opset() > kNewestKnown) refuse("");
  for (const NodeId id : live_nodes(graph)) {
    Node& node = graph.node(id);
    if (!node.domain.empty()) continue;
    if (const auto found = kNewSince.find(node.op);
        found != kNewSince.end() && target < found->second && found->second <= graph.opset())
      refuse(text(" and needs it for the {} '{}'", node.op, node.name()));
    if (node.is("Cast") || node.is("CastLike")) node.attributes.erase("round_mode");  // only for a type of opset 24
    if (node.is("Gelu") && target < kOpsetOfGelu) spell_out_gelu(graph, id);
  }
  graph.facts.opsets[""] = target;
  // The writer raises it again to what the opset needs.
  graph.facts.ir_version = ModelFacts().ir_version;
  return true;
}

}  // namespace octile
