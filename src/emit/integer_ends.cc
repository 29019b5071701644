#include <algorithm>
#include <cmath>
#include <sstream>

#include "base/fail.h"
#include "emit/emit.h"
#include "graph/convert.h"
#include "plan/metadata.h"

namespace octile {
namespace {

/// Makes `end` stand for the integer value `codes`, under the quantizer of `node`.
void retype(Graph& graph, ValueId end, ValueId codes, const Node& node) {
  Value& value = graph.value(end);
  value.type = graph.value(codes).type;
  value.declaration.clear();
  set_metadata(graph, text("octile.scale:{}", value.name()), text("{}", to_floats(*graph.constant(node.input(1)))[0]));
  set_metadata(graph, text("octile.zero_point:{}", value.name()),
               text("{}", to_integers(*graph.constant(node.input(2)))[0]));
}

bool make_input_integer(Graph& graph, ValueId input) {
  const NodeId reader = graph.sole_reader(input);
  if (reader == kNone || !graph.node(reader).is("QuantizeLinear") || graph.node(reader).input(2) == kNone) return false;
  const ValueId codes = graph.node(reader).output();
  retype(graph, input, codes, graph.node(reader));
  graph.remove_node(reader);
  graph.replace_uses(codes, input);
  return true;
}

bool make_output_integer(Graph& graph, ValueId output) {
  const Node* maker = graph.producer(output);
  if (maker == nullptr || !maker->is("DequantizeLinear") || graph.producer(maker->input(0)) == nullptr ||
      maker->input(2) == kNone)
    return false;
  const NodeId dequantize = graph.value(output).producer();
  const ValueId codes = maker->input(0);
  const ValueId floats = graph.add_value_like(output, graph.value(output).name() + "_dq");
  retype(graph, output, codes, *maker);
  graph.replace_uses(output, floats);
  graph.set_output(dequantize, 0, floats);
  graph.set_output(graph.value(codes).producer(), 0, output);
  graph.replace_uses(codes, output);
  if (graph.value(floats).uses().empty()) graph.remove_node(dequantize);
  return true;
}

std::optional<float> stored_number(const Graph& graph, const std::string& key) {
  for (const auto& [name, value] : graph.facts.metadata) {
    if (name != key) continue;
    std::istringstream stream(value);
    stream.imbue(std::locale::classic());
    if (float number = 0; stream >> number) return number;
  }
  return std::nullopt;
}

/// The scale and zero point of an integer input or output, as new constants. Empty if the model lists none.
std::vector<ValueId> stored_parameters(Graph& graph, ValueId end) {
  const Value& value = graph.value(end);
  const std::optional<float> scale = stored_number(graph, "octile.scale:" + value.name());
  const std::optional<float> zero = stored_number(graph, "octile.zero_point:" + value.name());
  if (!scale || !zero || is_float(value.type) || std::abs(*zero) > 65535) return {};
  const std::vector<std::int32_t> code = {static_cast<std::int32_t>(*zero)};
  return {graph.add_constant(value.name() + "_scale", Tensor::scalar(*scale)),
          graph.add_constant(value.name() + "_zero_point", from_integers(value.type, {}, code))};
}

void make_float(Value& value) {
  value.type = DataType::float32;
  value.declaration.clear();
}

}  // namespace

std::vector<std::string> make_ends_integer(Graph& quantized) {
  std::vector<std::string> still_float;
  const auto is_float32 = [&](ValueId id) { return quantized.value(id).type == DataType::float32; };
  for (const ValueId id : quantized.inputs()) {
    if (is_float32(id) && !make_input_integer(quantized, id)) still_float.push_back(quantized.value(id).name());
  }
  for (const ValueId id : quantized.outputs()) {
    if (is_float32(id) && !make_output_integer(quantized, id)) still_float.push_back(quantized.value(id).name());
  }
  return still_float;
}

Graph with_float_ends(Graph quantized) {
  Graph& graph = quantized;
  for (const ValueId end : graph.inputs()) {
    const std::vector<ValueId> parameters = stored_parameters(graph, end);
    if (parameters.empty()) continue;
    const std::string name = graph.value(end).name();
    const ValueId codes = graph.add_value_like(end, name + "_q");
    graph.replace_uses(end, codes);
    graph.add_node(kMainBlock, name + "_Q", "QuantizeLinear", {end, parameters[0], parameters[1]}, {codes});
    make_float(graph.value(end));
  }
  for (const ValueId end : graph.outputs()) {
    const std::vector<ValueId> parameters = stored_parameters(graph, end);
    if (parameters.empty() || graph.producer(end) == nullptr) continue;
    const std::string name = graph.value(end).name();
    const ValueId codes = graph.detach_producer(end, name + "_q");
    graph.replace_uses(end, codes);
    graph.add_node(kMainBlock, name + "_DQ", "DequantizeLinear", {codes, parameters[0], parameters[1]}, {end});
    make_float(graph.value(end));
  }
  return quantized;
}

}  // namespace octile
