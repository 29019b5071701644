// ONNX Runtime's optimiser fuses layers into operators of its own, where no quantizer finds their weights. Each is
// taken apart just so far that its weights belong to plain layers again, and the rest stays fused.

#include <algorithm>
#include <array>
#include <map>

#include "graph/order.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"
#include "prepare/upgrade.h"

namespace octile {
namespace {

constexpr const char* kRuntimeDomain = "com.microsoft";

const Tensor* constant_input(const Upgrade& up, std::size_t index) { return up.graph().constant(up.input(index)); }

/// The names of an activation's parameters, in the order in which fused operators list them. Nothing if unknown.
std::optional<std::vector<std::string>> parameters_of(const std::string& activation) {
  static const std::map<std::string, std::vector<std::string>> kKnown = {{"", {}},
                                                                         {"Clip", {"min", "max"}},
                                                                         {"Elu", {"alpha"}},
                                                                         {"HardSigmoid", {"alpha", "beta"}},
                                                                         {"LeakyRelu", {"alpha"}},
                                                                         {"Relu", {}},
                                                                         {"Selu", {"alpha", "gamma"}},
                                                                         {"Sigmoid", {}},
                                                                         {"Softplus", {}},
                                                                         {"Softsign", {}},
                                                                         {"Tanh", {}},
                                                                         {"ThresholdedRelu", {"alpha"}}};
  const auto found = kKnown.find(activation);
  return found == kKnown.end() ? std::nullopt : std::optional(found->second);
}

/// FusedConv and FusedGemm.
bool unfuse_activation(Upgrade& up, const char* layer) {
  const auto activation = up.node().get<std::string>("activation");
  const std::optional<std::vector<std::string>> names = parameters_of(activation);
  if (!names) return false;
  const auto listed = up.take<std::vector<float>>("activation_params");
  Attributes attributes;
  std::vector<ValueId> bounds;
  for (std::size_t i = 0; i < names->size(); ++i) {
    const std::string& name = (*names)[i];
    const float* number = i < listed.size() ? &listed[i] : up.node().find<float>("activation_" + name);
    if (number != nullptr && activation != "Clip") attributes[name] = *number;
    if (activation == "Clip") bounds.push_back(number != nullptr ? up.number(name, *number) : kNone);
  }
  std::erase_if(up.node().attributes, [](const auto& each) { return each.first.starts_with("activation"); });
  std::vector<ValueId> inputs = up.node().inputs();
  const ValueId shortcut = up.input(3);
  inputs.resize(std::min<std::size_t>(inputs.size(), 3));
  up.become(layer, inputs, up.node().attributes);
  if (!activation.empty()) up.append(0, activation, bounds, attributes);
  if (shortcut != kNone) up.append(0, "Add", {shortcut});
  return true;
}

bool unfuse_product(Upgrade& up) {
  const Node& node = up.node();
  const Tensor* weight = constant_input(up, 1);
  const auto is_set = [&](const char* name) { return node.integer(name, 0) != 0; };
  if (weight == nullptr || weight->shape().size() != 2 || is_set("transA") || is_set("transBatchA")) return false;
  ValueId matrix = up.input(1);
  if (is_set("transB")) matrix = up.add("Transpose", {matrix});
  if (const float alpha = node.get("alpha", 1.0F); alpha != 1)
    matrix = up.add("Mul", {matrix, up.constant("alpha", Tensor::scalar(alpha))});
  up.become("MatMul", {up.input(0), matrix});
  return true;
}

/// Attention also takes masks that MultiHeadAttention does not, such as a start and an end for each sequence.
bool has_usual_mask(const Upgrade& up) {
  if (up.input(3) == kNone) return true;
  const Value& mask = up.graph().value(up.input(3));
  const Node* maker = up.graph().producer(up.input(3));
  if (maker != nullptr && maker->is("ReduceSum")) return true;
  return mask.rank() == 2 || mask.rank() == 3;
}

bool unfuse_attention(Upgrade& up) {
  const Node& node = up.node();
  const Tensor* weight = constant_input(up, 1);
  const bool has_cache = up.input(4) != kNone || is_needed(up.graph(), node.output(1));
  if (weight == nullptr || weight->shape().size() != 2 || has_cache || node.integer("do_rotary", 0) != 0 ||
      !has_usual_mask(up)) {
    return false;
  }
  const auto widths = node.get("qkv_hidden_sizes", std::vector<std::int64_t>(3, weight->shape()[1] / 3));
  if (widths.size() != 3) return false;
  ValueId all = up.add("MatMul", {up.input(0), up.input(1)});
  if (up.input(2) != kNone) all = up.add("Add", {all, up.input(2)});
  std::vector<ValueId> inputs;
  for (const char* part : {"/query", "/key", "/value"}) inputs.push_back(up.graph().add_value(node.name() + part));
  up.add_in(node.block(), "Split", {all, up.integers("widths", widths)}, inputs, {{"axis", std::int64_t{-1}}});
  inputs.insert(inputs.end(), {kNone, up.input(3), up.input(5)});
  while (inputs.back() == kNone) inputs.pop_back();
  Attributes attributes = node.attributes;
  std::erase_if(attributes, [](const auto& each) {
    const bool is_off = each.first == "unidirectional" && std::get_if<std::int64_t>(&each.second) != nullptr &&
                        std::get<std::int64_t>(each.second) == 0;
    constexpr std::array kShared = {"num_heads", "scale", "mask_filter_value", "unidirectional"};
    return is_off || std::ranges::count(kShared, each.first) == 0;
  });
  up.become("MultiHeadAttention", inputs, std::move(attributes));
  up.node().domain = kRuntimeDomain;
  return true;
}

bool unfuse_embedding(Upgrade& up) {
  const Node old = up.node();
  Graph& graph = up.graph();
  const ValueId tokens = old.input(0), mask = old.input(7), lengths = old.output(1), sum = old.output(2);
  if ((mask == kNone && is_needed(graph, lengths)) || old.input(5) == kNone || old.input(6) == kNone) return false;
  const auto index = [&](std::int64_t number) { return up.constant("index", Tensor::scalar(number)); };
  const ValueId shape = up.add("Shape", {tokens});
  const ValueId positions =
      old.input(8) != kNone ? old.input(8) : up.add("Range", {index(0), up.add("Gather", {shape, index(1)}), index(1)});
  ValueId words = up.add("Gather", {old.input(2), tokens});
  if (old.input(1) != kNone && old.input(4) != kNone)
    words = up.add("Add", {words, up.add("Gather", {old.input(4), old.input(1)})});
  const ValueId places = up.add("Gather", {old.input(3), up.add("Expand", {positions, shape})});
  up.become("SkipLayerNormalization", {words, places, old.input(5), old.input(6)},
            {{"epsilon", old.get("epsilon", 1e-12F)}});
  up.node().domain = kRuntimeDomain;
  if (is_needed(graph, sum)) up.add_in(old.block(), "Add", {words, places}, {sum});
  if (is_needed(graph, lengths))
    up.add_in(old.block(), "ReduceSum", {mask, up.integers("axis", {1})}, {lengths}, {{"keepdims", std::int64_t{0}}});
  return true;
}

bool unfuse(Upgrade& up) {
  const std::string op = up.node().op;
  if (op == "FusedConv") return unfuse_activation(up, "Conv");
  if (op == "FusedGemm") return unfuse_activation(up, "Gemm");
  if (op == "FusedMatMul" || op == "TransposeMatMul") return unfuse_product(up);
  if (op == "Attention") return unfuse_attention(up);
  return op == "EmbedLayerNormalization" && unfuse_embedding(up);
}

}  // namespace

bool unfuse_operators(Graph& graph) {
  if (!graph.facts.opsets.contains(kRuntimeDomain)) return false;
  bool changed = false;
  // In order, so that an Attention finds its mask made already.
  for (const NodeId id : ordered_nodes(graph)) {
    Upgrade up(graph, id);
    if (up.node().domain == kRuntimeDomain && !up.node().frozen && up.node().output() != kNone) changed |= unfuse(up);
  }
  return changed;
}

}  // namespace octile
