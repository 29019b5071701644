#include "io/encode.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "graph/order.h"
#include "io/attributes.h"
#include "io/declarations.h"
#include "io/fields.h"
#include "io/limits.h"
#include "io/onnx.h"

namespace octile {
namespace {

using wire::Message;

Message entry(std::string_view key, std::string_view value) {
  return Message().bytes(field::entry::kKey, key).bytes(field::entry::kValue, value);
}

/// Shape inference cannot read external tensors, so a list that might hold sizes stays in the message.
bool may_be_external(const Tensor& tensor) {
  constexpr std::size_t kMostSizes = 65536;
  if (tensor.type() == DataType::int64 && tensor.shape().size() == 1) return tensor.size() > kMostSizes;
  return tensor.bytes().size() >= kLargeTensorBytes;
}

/// The IR version that a type needs; nothing for a type from a later ONNX.
std::optional<std::int64_t> ir_version_of_type(DataType type) {
  using enum DataType;
  if (type <= bfloat16) return 4;
  if (type <= float8e5m2fnuz) return 9;
  if (type <= int4) return 10;
  if (type == float4e2m1) return 11;
  if (type == float8e8m0) return 12;
  return type <= int2 ? std::optional(13) : std::nullopt;
}

std::optional<std::int64_t> ir_version_of_opset(std::int64_t opset) {
  constexpr std::array<std::int64_t, 10> kLastOpsets = {9, 10, 11, 14, 18, 20, 22, 23, 24, 26};  // of IR 4 and up
  const auto found = std::ranges::lower_bound(kLastOpsets, opset);
  return found == kLastOpsets.end() ? std::nullopt : std::optional(4 + (found - kLastOpsets.begin()));
}

/// An omitted input at the end may be left out or be written as an empty name. ONNX Runtime's optimiser crashes on some
/// empty names, so they are left out, except where positions count up to a list, as in Loop.
std::span<const ValueId> inputs_to_write(const Node& node) {
  std::span<const ValueId> inputs = node.inputs();
  if (!node.domain.empty() || node.is("Loop")) return inputs;
  while (!inputs.empty() && inputs.back() == kNone) inputs = inputs.first(inputs.size() - 1);
  return inputs;
}

class Encoder {
 public:
  Encoder(const Graph& graph, const PlaceTensor& place)
      : graph_(graph), place_(place), orders_(block_orders(graph)), constants_(graph.block_limit()) {
    place_constants();
  }

  Message block(BlockId id) {
    namespace f = field::graph;
    const Block& block = graph_.block(id);
    Message message;
    for (const NodeId member : orders_[id]) message.message(f::kNode, node(graph_.node(member)));
    const std::vector<std::string> output_names = name_outputs(id, message);
    message.bytes(f::kName, block.name.empty() ? "graph" : block.name);
    for (const ValueId constant : constants_[id]) {
      const Value& value = graph_.value(constant);
      message.message(f::kInitializer, tensor(value.constant, value.name(), id == kMainBlock));
    }
    for (const ValueId input : block.inputs()) {
      message.message(f::kInput, encode_declaration(graph_.value(input), graph_.value(input).name()));
    }
    for (std::size_t i = 0; i < output_names.size(); ++i) {
      message.message(f::kOutput, encode_declaration(graph_.value(block.outputs()[i]), output_names[i]));
    }
    for (const NodeId member : orders_[id]) add_value_infos(graph_.node(member), message);
    return message;
  }

 private:
  BlockId parent(BlockId id) const { return graph_.node(graph_.block(id).owner()).block(); }

  /// Each constant goes to the innermost block that holds all its readers.
  void place_constants() {
    homes_.assign(graph_.value_limit(), kNone);
    depths_.assign(graph_.block_limit(), 0);
    note_reads(kMainBlock);
    for (ValueId id = 0; id < static_cast<ValueId>(homes_.size()); ++id) {
      if (homes_[id] != kNone) constants_[homes_[id]].push_back(id);
    }
  }

  void note_reads(BlockId block) {
    for (const ValueId output : graph_.block(block).outputs()) note_read(output, block);
    for (const NodeId id : orders_[block]) {
      for (const ValueId input : graph_.node(id).inputs()) note_read(input, block);
      for (const BlockId body : graph_.node(id).bodies()) {
        depths_[body] = depths_[block] + 1;
        note_reads(body);
      }
    }
  }

  void note_read(ValueId id, BlockId block) {
    if (graph_.constant(id) == nullptr) return;
    BlockId& home = homes_[id];
    if (home == kNone) home = block;
    while (home != block) {
      BlockId& deeper = depths_[home] > depths_[block] ? home : block;
      deeper = parent(deeper);
    }
  }

  /// A body's outputs must be its own, and all different, so others go through an Identity.
  std::vector<std::string> name_outputs(BlockId block, Message& message) {
    std::vector<std::string> names;
    std::unordered_set<ValueId> seen;
    for (const ValueId id : graph_.block(block).outputs()) {
      const std::string& name = graph_.value(id).name();
      if (block == kMainBlock || (graph_.block_of(id) == block && seen.insert(id).second)) {
        names.push_back(name);
        continue;
      }
      const std::string& copy = names.emplace_back(unused_name(name));
      message.message(field::graph::kNode, Message()
                                               .bytes(field::node::kInput, name)
                                               .bytes(field::node::kOutput, copy)
                                               .bytes(field::node::kName, copy)
                                               .bytes(field::node::kOp, "Identity"));
    }
    return names;
  }

  std::string unused_name(const std::string& stem) {
    std::string name;
    do {
      name = stem + "_copy_" + std::to_string(copies_++);
    } while (graph_.find_value(name) != kNone || graph_.find_node(name) != kNone);
    return name;
  }

  void add_value_infos(const Node& node, Message& message) const {
    for (const ValueId id : node.outputs()) {
      if (id == kNone) continue;
      const Value& value = graph_.value(id);
      if (value.type == DataType::undefined || value.is_output()) continue;
      // Runtimes share buffers between values whose symbols agree, so symbols are left for them to work out.
      if (!node.domain.empty() || value.fixed_shape()) {
        message.message(field::graph::kValueInfo, encode_value_info(value, false));
      }
    }
  }

  Message tensor(const Tensor& tensor, const std::string& name, bool main_initializer) const {
    if (!place_ || !may_be_external(tensor)) return encode_tensor(tensor, name);
    return encode_tensor(tensor, name, place_(tensor, main_initializer ? name : ""));
  }

  Message attribute(const Node& node, const std::string& name, const Attribute& value) {
    if (const auto* body = std::get_if<Body>(&value)) {
      return encode_attribute(name, field::attribute::kGraph, block(body->block));
    }
    if (const auto* held = std::get_if<Tensor>(&value)) {
      // Of all operators, only Constant can be relied on to load an external tensor.
      return encode_attribute(name, field::attribute::kTensor,
                              node.is("Constant") ? tensor(*held, "", false) : encode_tensor(*held, ""));
    }
    return encode_plain_attribute(name, value);
  }

  Message node(const Node& node) {
    namespace f = field::node;
    const auto name_of = [&](ValueId id) { return id == kNone ? std::string_view() : graph_.value(id).name(); };
    Message message;
    for (const ValueId input : inputs_to_write(node)) message.bytes(f::kInput, name_of(input));
    for (const ValueId output : node.outputs()) message.bytes(f::kOutput, name_of(output));
    message.bytes(f::kName, node.name()).bytes(f::kOp, node.op);
    for (const auto& [name, value] : node.attributes) message.message(f::kAttribute, attribute(node, name, value));
    if (!node.domain.empty()) message.bytes(f::kDomain, node.domain);
    message.fields(node.extras);
    return message;
  }

  const Graph& graph_;
  const PlaceTensor& place_;
  std::vector<std::vector<NodeId>> orders_;
  std::vector<std::vector<ValueId>> constants_;  // by block
  std::vector<BlockId> homes_;                   // by value
  std::vector<int> depths_;                      // by block
  int copies_ = 0;
};

}  // namespace

/// Exporters stamp their newest IR version on any model, which older runtimes then refuse for no reason.
std::int64_t ir_version_of(const Graph& graph) {
  constexpr std::int64_t kWidelyLoaded = 10, kNewestKnown = 13;
  const std::int64_t declared = graph.facts.ir_version;
  const std::int64_t unknown = std::max(declared, kNewestKnown);
  std::int64_t version = std::min(declared, kWidelyLoaded);
  version = std::max(version, ir_version_of_opset(graph.opset()).value_or(unknown));
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const Value& value = graph.value(id);
    if (value.uses().empty() && !value.is_output() && !value.is_input()) continue;
    version = std::max(version, ir_version_of_type(value.type).value_or(unknown));
  }
  return version;
}

Message encode_tensor(const Tensor& tensor, std::string_view name, const std::optional<ExternalPlace>& place) {
  namespace f = field::tensor;
  Message message;
  for (const std::int64_t size : tensor.shape()) message.integer(f::kDims, size);
  message.integer(f::kType, static_cast<std::int64_t>(tensor.type()));
  if (!name.empty()) message.bytes(f::kName, name);
  if (!place) {
    message.tensor(f::kRaw, tensor);
    return message;
  }
  message.message(f::kExternal, entry("location", place->location))
      .message(f::kExternal, entry("offset", std::to_string(place->offset)))
      .message(f::kExternal, entry("length", std::to_string(tensor.bytes().size())))
      .integer(f::kLocation, 1);
  return message;
}

Message encode_model(const Graph& graph, const PlaceTensor& place) {
  namespace f = field::model;
  Message main = Encoder(graph, place).block(kMainBlock);
  Message model;
  model.integer(f::kIrVersion, ir_version_of(graph));
  for (const wire::Field& field : wire::Fields(graph.facts.extras)) {
    if (field.number == f::kGraph) {
      main.fields(field.bytes);
    } else {
      model.fields(field.whole);
    }
  }
  model.message(f::kGraph, main);
  for (const auto& [domain, version] : graph.facts.opsets) {
    model.message(f::kOpset, Message().bytes(field::opset::kDomain, domain).integer(field::opset::kVersion, version));
  }
  for (const auto& [key, value] : graph.facts.metadata) model.message(f::kMetadata, entry(key, value));
  return model;
}

}  // namespace octile
