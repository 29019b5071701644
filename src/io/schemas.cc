#include "io/schemas.h"

#include <algorithm>
#include <limits>

#include "io/onnx.h"

namespace octile {
namespace {

using Formal = onnx::OpSchema::FormalParameter;

/// The last one stands for all that follow it.
const Formal* formal_at(const std::vector<Formal>& formals, std::size_t index) {
  return formals.empty() ? nullptr : &formals[std::min(index, formals.size() - 1)];
}

bool allows_float16(const Formal* formal) {
  return formal != nullptr &&
         std::ranges::any_of(formal->GetTypes(), [](const std::string* type) { return *type == "tensor(float16)"; });
}

}  // namespace

const onnx::OpSchema* schema_of(const Graph& graph, const Node& node) {
  constexpr int kNewest = std::numeric_limits<int>::max();
  if (node.domain == "com.microsoft" && (node.op == "QuantizeLinear" || node.op == "DequantizeLinear")) {
    return onnx::OpSchemaRegistry::Schema(node.op, kNewest);
  }
  // These kept their form, and only their later rules see through computed sizes and negative axes.
  if (node.is("Concat") || ((node.is("Slice") || node.is("Reshape")) && node.inputs().size() > 1)) {
    return onnx::OpSchemaRegistry::Schema(node.op);
  }
  const auto opset = graph.facts.opsets.find(node.domain);
  if (opset == graph.facts.opsets.end()) return nullptr;
  const auto version = static_cast<int>(std::clamp<std::int64_t>(opset->second, 0, kNewest));
  return onnx::OpSchemaRegistry::Schema(node.op, version, node.domain);
}

void adopt_input_types(Graph& graph, const Node& node, const onnx::OpSchema& schema) {
  const auto is_untyped = [&](ValueId id) { return id != kNone && graph.value(id).type == DataType::undefined; };
  if (std::ranges::none_of(node.inputs(), is_untyped)) return;
  std::map<std::string, DataType> types;  // by type parameter
  for (const bool adopts : {false, true}) {
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
      const Formal* formal = formal_at(schema.inputs(), i);
      if (node.input(i) == kNone || formal == nullptr || !formal->GetIsHomogeneous()) continue;
      Value& input = graph.value(node.input(i));
      DataType& shared = types[formal->GetTypeStr()];
      if (!is_untyped(node.input(i))) shared = input.type;
      if (adopts && is_untyped(node.input(i)) && input.producer() != kNone) input.type = shared;
    }
  }
}

std::optional<std::vector<bool>> float16_inputs(const Graph& graph, const Node& node) {
  std::vector<bool> inputs(node.inputs().size(), true);
  // ONNX Runtime's own operators, and the norms that it adds to ONNX's domain, all take both types of float.
  if (node.domain == "com.microsoft" || (node.domain.empty() && node.op.ends_with("LayerNormalization"))) return inputs;
  const onnx::OpSchema* schema = node.domain.empty() ? schema_of(graph, node) : nullptr;
  if (schema == nullptr) return std::nullopt;
  for (std::size_t i = 0; i < node.outputs().size(); ++i) {
    const bool is_float32 = node.output(i) != kNone && graph.value(node.output(i)).type == DataType::float32;
    if (is_float32 && !allows_float16(formal_at(schema->outputs(), i))) return std::nullopt;
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) inputs[i] = allows_float16(formal_at(schema->inputs(), i));
  return inputs;
}

}  // namespace octile
