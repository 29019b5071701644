#include "io/messages.h"

#include <algorithm>

#include "io/fields.h"
#include "io/wire.h"

namespace octile {
namespace {

std::string_view plain_domain(std::string_view domain) { return domain == "ai.onnx" ? "" : domain; }

std::pair<std::string, std::int64_t> opset_of(std::string_view message) {
  return {std::string(plain_domain(wire::find(message, field::opset::kDomain).bytes)),
          wire::find(message, field::opset::kVersion).integer};
}

void add_function(std::string_view message, ModelMessage& model) {
  namespace f = field::function;
  FunctionMessage function;
  std::string_view domain, name, overload;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == f::kName) name = field.bytes;
    if (field.number == f::kDomain) domain = plain_domain(field.bytes);
    if (field.number == f::kOverload) overload = field.bytes;
    if (field.number == f::kInput) function.inputs.push_back(field.bytes);
    if (field.number == f::kOutput) function.outputs.push_back(field.bytes);
    if (field.number == f::kNode) function.nodes.push_back(field.bytes);
    if (field.number == f::kDefault) function.defaults.push_back(field.bytes);
    if (field.number == f::kOpset) model.facts.opsets.insert(opset_of(field.bytes));
  }
  model.functions[{domain, name, overload}] = std::move(function);
}

std::string graph_extras(std::string_view graph) {
  wire::Message extras;
  for (const wire::Field& field : wire::Fields(graph)) {
    if (field.number == field::graph::kDoc || field.number == field::graph::kMetadata) extras.fields(field.whole);
  }
  return extras.size() == 0 ? "" : wire::Message().message(field::model::kGraph, extras).str();
}

}  // namespace

NodeMessage split_node(std::string_view message) {
  namespace f = field::node;
  NodeMessage node;
  for (const wire::Field& field : wire::Fields(message)) {
    switch (field.number) {
      case f::kInput:
        node.inputs.push_back(field.bytes);
        break;
      case f::kOutput:
        node.outputs.push_back(field.bytes);
        break;
      case f::kName:
        node.name = field.bytes;
        break;
      case f::kOp:
        node.op = field.bytes;
        break;
      case f::kAttribute:
        node.attributes.push_back(field.bytes);
        break;
      case f::kDomain:
        node.domain = plain_domain(field.bytes);
        break;
      case f::kOverload:
        node.overload = field.bytes;
        break;
      default:
        node.extras.append(field.whole);
    }
  }
  if (node.op.empty()) throw wire::Malformed("it has a node with no operator");
  return node;
}

GraphMessage split_graph(std::string_view message) {
  namespace f = field::graph;
  GraphMessage graph;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == f::kName) graph.name = field.bytes;
    if (field.number == f::kNode) graph.nodes.push_back(field.bytes);
    if (field.number == f::kInitializer) graph.initializers.push_back(field.bytes);
    if (field.number == f::kSparseInitializer) graph.sparse_initializers.push_back(field.bytes);
    if (field.number == f::kInput) graph.inputs.push_back(field.bytes);
    if (field.number == f::kOutput) graph.outputs.push_back(field.bytes);
    if (field.number == f::kValueInfo) graph.value_infos.push_back(field.bytes);
  }
  return graph;
}

const FunctionMessage* ModelMessage::callee(const NodeMessage& node) const {
  const auto found = functions.find({node.domain, node.op, node.overload});
  return found == functions.end() ? nullptr : &found->second;
}

ModelMessage split_model(std::string_view message) {
  namespace f = field::model;
  ModelMessage model;
  Views functions;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == f::kIrVersion) {
      model.facts.ir_version = field.integer;
    } else if (field.number == f::kGraph) {
      model.graph = field.bytes;
    } else if (field.number == f::kOpset) {
      const auto [domain, version] = opset_of(field.bytes);
      model.facts.opsets[domain] = version;
    } else if (field.number == f::kMetadata) {
      model.facts.metadata.emplace_back(wire::find(field.bytes, field::entry::kKey).bytes,
                                        wire::find(field.bytes, field::entry::kValue).bytes);
    } else if (field.number == f::kFunction) {
      functions.push_back(field.bytes);
    } else if (field.number != f::kTraining) {  // it names weights that will not survive
      model.facts.extras.append(field.whole);
    }
  }
  if (model.graph.empty()) throw wire::Malformed("it has no graph");
  if (model.facts.opsets.empty()) throw wire::Malformed("it names no opset");
  for (const std::string_view function : functions) add_function(function, model);
  model.facts.extras.append(graph_extras(model.graph));
  return model;
}

}  // namespace octile
