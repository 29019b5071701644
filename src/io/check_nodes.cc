#include "io/check_nodes.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>

#include "base/fail.h"
#include "base/text.h"

namespace octile {
namespace {

using Formals = std::vector<onnx::OpSchema::FormalParameter>;

/// The inputs that an operator of ONNX Runtime's own needs, by position. libonnx has no schemas for these.
struct NeededInputs {
  std::string_view op;
  std::string_view positions;  ///< one digit each
};

constexpr auto kRuntimeOperators = std::to_array<NeededInputs>({
    {"Attention", "01"},
    {"DequantizeLinear", "01"},
    {"DynamicQuantizeLSTM", "01289"},
    {"DynamicQuantizeMatMul", "012"},
    {"EmbedLayerNormalization", "023"},
    {"FusedConv", "01"},
    {"FusedGemm", "01"},
    {"FusedMatMul", "01"},
    {"GatherBlockQuantized", "012"},
    {"MatMulIntegerToFloat", "0123"},
    {"MatMulNBits", "012"},
    {"QAttention", "0134"},
    {"QGemm", "0134"},
    {"QLinearAdd", "01346"},
    {"QLinearAveragePool", "013"},
    {"QLinearConcat", "0123"},
    {"QLinearConv", "01346"},
    {"QLinearGlobalAveragePool", "013"},
    {"QLinearLeakyRelu", "013"},
    {"QLinearMul", "01346"},
    {"QLinearSigmoid", "013"},
    {"QLinearSoftmax", "013"},
    {"QLinearWhere", "012457"},
    {"QuantizeLinear", "01"},
});

struct WeightRank {
  std::string_view op;
  std::size_t input, least, most;
};

constexpr std::size_t kAnyRank = 64;
constexpr auto kWeightRanks = std::to_array<WeightRank>({
    {"Conv", 1, 3, kAnyRank},
    {"ConvInteger", 1, 3, kAnyRank},
    {"ConvTranspose", 1, 3, kAnyRank},
    {"GRU", 1, 3, 3},
    {"GRU", 2, 3, 3},
    {"Gather", 0, 1, kAnyRank},
    {"Gemm", 1, 2, 2},
    {"LSTM", 1, 3, 3},
    {"LSTM", 2, 3, 3},
    {"MatMul", 0, 1, kAnyRank},
    {"MatMul", 1, 1, kAnyRank},
    {"QLinearConv", 3, 3, kAnyRank},
    {"RNN", 1, 3, 3},
    {"RNN", 2, 3, 3},
});

/// Runtimes accept more widths than the standard lists, such as bfloat16 in an old opset, so only kinds are compared.
enum class TypeKind { real, integer, other };

TypeKind kind_of_type(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string_view::npos; };
  return has("float") || has("double") ? TypeKind::real : has("int") ? TypeKind::integer : TypeKind::other;
}

class NodeChecker {
 public:
  explicit NodeChecker(const Graph& graph) : graph_(graph) {}

  void check(const Node& node) {
    if (node.domain == "com.microsoft") return check_runtime_operator(node);
    const Schema& schema = schema_for(node);
    if (schema.rules == nullptr) return;
    const onnx::OpSchema& rules = *schema.rules;
    check_presence(node, "input", node.inputs(), rules.inputs(), schema.is_exact);
    check_presence(node, "output", node.outputs(), rules.outputs(), schema.is_exact);
    check_ranks(node);
    // Compilers for other hardware quantize to types that the model's opset lacks.
    if (schema.is_exact && !node.op.ends_with("uantizeLinear")) check_types(node, rules.inputs());
  }

 private:
  struct Schema {
    const onnx::OpSchema* rules = nullptr;
    bool is_exact = false;  ///< it is of the model's opset, and not only the nearest that libonnx knows
  };

  const Schema& schema_for(const Node& node) {
    const auto [entry, fresh] = schemas_.try_emplace({node.domain, node.op});
    if (!fresh) return entry->second;
    const auto& known = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map();
    const auto versions = known.find(node.domain);
    const auto opset = graph_.facts.opsets.find(node.domain);
    if (versions == known.end()) return entry->second;
    if (opset != graph_.facts.opsets.end() && opset->second > 0 && opset->second <= versions->second.second) {
      entry->second = {onnx::OpSchemaRegistry::Schema(node.op, static_cast<int>(opset->second), node.domain), true};
    }
    // ONNX Runtime had some operators, such as LayerNormalization, before the standard did.
    if (entry->second.rules == nullptr) entry->second = {onnx::OpSchemaRegistry::Schema(node.op, node.domain), false};
    return entry->second;
  }

  [[noreturn]] void fail(const Node& node, const std::string& fault) const {
    fail_input("'{}' is not valid ONNX: the {} node '{}' {}. Export it again", graph_.facts.label, node.op, node.name(),
               fault);
  }

  void check_runtime_operator(const Node& node) const {
    const auto found = std::ranges::find(kRuntimeOperators, node.op, &NeededInputs::op);
    if (found == kRuntimeOperators.end()) return;
    for (const char digit : found->positions) {
      if (node.input(digit - '0') == kNone) fail(node, text("lacks its input {}", digit));
    }
    if (node.output() == kNone) fail(node, "lacks its output 0");
  }

  void check_presence(const Node& node, std::string_view side, const std::vector<ValueId>& given,
                      const Formals& formals, bool is_exact) const {
    using Option = onnx::OpSchema::FormalParameterOption;
    const bool open_ended = !formals.empty() && formals.back().GetOption() == Option::Variadic;
    if (is_exact && !open_ended && given.size() > formals.size()) {
      fail(node, text("has {}, and takes at most {}", counted(given.size(), side), formals.size()));
    }
    const std::size_t least = open_ended ? formals.size() - 1 + formals.back().GetMinArity() : formals.size();
    for (std::size_t i = 0; i < (open_ended ? std::max(least, given.size()) : least); ++i) {
      const auto& formal = formals[std::min(i, formals.size() - 1)];
      if (formal.GetOption() == Option::Optional || (i < given.size() && given[i] != kNone)) continue;
      // One of several outputs, as of Split or Loop, may go without a name.
      if (formal.GetOption() == Option::Variadic && side == "output" && i < given.size()) continue;
      fail(node, text("lacks its {} {} ({})", side, i, formal.GetName()));
    }
  }

  /// An initializer, or the tensor of a Constant node.
  const Tensor* weight(ValueId id) const {
    const Node* maker = graph_.producer(id);
    return maker != nullptr && maker->is("Constant") ? maker->find<Tensor>("value") : graph_.constant(id);
  }

  void check_ranks(const Node& node) const {
    for (const WeightRank& rule : kWeightRanks) {
      const Tensor* tensor = node.is(rule.op) ? weight(node.input(rule.input)) : nullptr;
      if (tensor == nullptr || (tensor->shape().size() >= rule.least && tensor->shape().size() <= rule.most)) continue;
      fail(node, text("has the weight '{}' of shape {}, and needs one of rank {}{}",
                      graph_.value(node.input(rule.input)).name(), shape_text(tensor->shape()), rule.least,
                      rule.most > rule.least ? " or more" : ""));
    }
  }

  /// Only weights and inputs count, since runtimes do not go by the declared types of other values.
  DataType certain_type(ValueId id) const {
    if (const Tensor* tensor = weight(id)) return tensor->type();
    const bool is_fed = id != kNone && graph_.value(id).is_input() && graph_.block_of(id) == kMainBlock;
    return is_fed ? graph_.value(id).type : DataType::undefined;
  }

  void check_types(const Node& node, const Formals& formals) const {
    std::map<std::string_view, DataType> bound;  // by the schema's name for a type, such as T
    for (std::size_t i = 0; i < node.inputs().size(); ++i) {
      const DataType type = certain_type(node.input(i));
      if (bits_of(type) == 0) continue;
      const auto& formal = formals[std::min(i, formals.size() - 1)];
      const TypeKind kind = kind_of_type(name_of(type));
      const auto fail_type = [&](const std::string& why) {
        fail(node, text("reads '{}' of type {} as its input {} ({}), {}", graph_.value(node.input(i)).name(),
                        name_of(type), i, formal.GetName(), why));
      };
      const auto is_of_kind = [&](const std::string* allowed) { return kind_of_type(*allowed) == kind; };
      if (std::ranges::none_of(formal.GetTypes(), is_of_kind)) fail_type("which cannot have that type");
      if (!formal.GetIsHomogeneous()) continue;
      const DataType other = bound.try_emplace(formal.GetTypeStr(), type).first->second;
      if (kind_of_type(name_of(other)) != kind) fail_type(text("which must match another of type {}", name_of(other)));
    }
  }

  const Graph& graph_;
  std::map<std::pair<std::string_view, std::string_view>, Schema> schemas_;  // by domain and operator
};

}  // namespace

void check_nodes(const Graph& graph) {
  NodeChecker checker(graph);
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) checker.check(graph.node(id));
}

}  // namespace octile
