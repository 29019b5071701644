// A direct rewrite, since what ONNX Runtime's optimiser saves depends on the processor that it ran on.

#include <algorithm>
#include <array>
#include <cmath>
#include <optional>

#include "backends/onnxruntime/backend.h"
#include "graph/convert.h"
#include "graph/elementwise.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr std::string_view kMicrosoft = "com.microsoft";
constexpr auto kOneOperand =
    std::to_array<std::string_view>({"Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool"});
constexpr auto kTakeCodes =
    std::to_array<std::string_view>({"MaxPool", "Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Gather",
                                     "Slice", "Expand", "Tile", "Split", "Resize", "Concat"});

/// Integers with their meaning.
struct Codes {
  ValueId values = kNone, scale = kNone, zero_point = kNone;

  bool same_grid(const Codes& other) const { return scale == other.scale && zero_point == other.zero_point; }
};

/// The quantizer after a result, and the clips on the way to it.
struct QuantizedEnd {
  Codes codes;
  NodeId quantizer = kNone;
  std::optional<Range> bounds;
};

class Rewriter {
 public:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  void rewrite(NodeId id) {
    const Node& node = graph_.node(id);
    if (!node.alive() || node.frozen || !node.domain.empty() || node.output() == kNone) return;
    if (node.is("Conv")) return convolution(id);
    if (node.is("Gemm")) return gemm(id);
    if (node.is("MatMul")) return matmul(id);
    if (std::ranges::count(kTakeCodes, node.op) > 0 && pass_codes(id)) return;
    if (node.is("Add") || node.is("Mul") || node.is("Concat") || std::ranges::count(kOneOperand, node.op) > 0)
      compute(id);
  }

 private:
  DataType type_of(const Codes& codes) const { return graph_.value(codes.zero_point).type; }
  bool per_tensor(const Codes& codes) const { return graph_.constant(codes.scale)->shape().empty(); }

  bool is_8_bit(const Codes& codes) const {
    const Tensor *scale = graph_.constant(codes.scale), *zero_point = graph_.constant(codes.zero_point);
    return scale != nullptr && zero_point != nullptr && scale->shape().size() <= 1 &&
           (zero_point->type() == DataType::int8 || zero_point->type() == DataType::uint8);
  }

  std::optional<Codes> weights_of(ValueId value) const {
    const Node* maker = graph_.producer(value);
    if (maker == nullptr || !maker->is("DequantizeLinear") || maker->integer("block_size", 0) != 0) return std::nullopt;
    const Codes codes{maker->input(0), maker->input(1), maker->input(2)};
    return is_8_bit(codes) ? std::optional(codes) : std::nullopt;
  }

  std::optional<Codes> codes_of(ValueId value) const {
    const std::optional<Codes> codes = weights_of(value);
    return codes && per_tensor(*codes) ? codes : std::nullopt;
  }

  /// kNone for a layer without one, and nothing if it is float.
  std::optional<ValueId> bias_of(const Node& layer) const {
    if (layer.input(2) == kNone) return kNone;
    const Node* maker = graph_.producer(layer.input(2));
    const bool integer =
        maker != nullptr && maker->is("DequantizeLinear") && graph_.value(maker->input(0)).type == DataType::int32;
    return integer ? std::optional(maker->input(0)) : std::nullopt;
  }

  std::optional<QuantizedEnd> ending_of(ValueId result, DataType type) const {
    QuantizedEnd ending;
    const BlockId block = graph_.block_of(result);
    for (NodeId id = graph_.sole_reader(result); id != kNone; id = graph_.sole_reader(result)) {
      const Node& node = graph_.node(id);
      if (node.input(0) != result || node.block() != block || node.frozen) break;
      if (node.is("QuantizeLinear")) {
        ending.codes = {node.output(), node.input(1), node.input(2)};
        ending.quantizer = id;
        if (is_8_bit(ending.codes) && per_tensor(ending.codes) && type_of(ending.codes) == type) return ending;
        break;
      }
      const std::optional<Range> bounds = clip_bounds(graph_, node);
      if (!bounds) break;
      const auto clipped = [&](float end) { return std::min(std::max(end, bounds->low), bounds->high); };
      ending.bounds = ending.bounds ? Range{clipped(ending.bounds->low), clipped(ending.bounds->high)} : *bounds;
      result = node.output();
    }
    return std::nullopt;
  }

  ValueId code_for(float value, const Codes& grid, const std::string& name) {
    const float least = type_of(grid) == DataType::int8 ? -128 : 0;
    const float code = std::nearbyint(value / to_floats(*graph_.constant(grid.scale)).front()) +
                       static_cast<float>(to_integers(*graph_.constant(grid.zero_point)).front());
    const std::array codes{static_cast<std::int32_t>(std::clamp(code, least, least + 255))};
    return graph_.add_constant(name, from_integers(type_of(grid), {}, codes));
  }

  /// Without an ending, the new node writes the float result.
  void replace(NodeId id, std::string op, std::string_view domain, std::vector<ValueId> inputs,
               const std::optional<QuantizedEnd>& ending) {
    Node old = graph_.node(id);
    graph_.remove_node(id);
    ValueId result = old.output();
    if (ending) {
      graph_.remove_node(ending->quantizer);
      result = ending->codes.values;
    }
    if (ending && ending->bounds) {  // rounding keeps the order, so clipping the codes gives the same
      const ValueId unclipped = graph_.add_value(old.name() + "_unclipped", type_of(ending->codes));
      graph_.add_node(old.block(), old.name() + "_Clip", "Clip",
                      {unclipped, code_for(ending->bounds->low, ending->codes, old.name() + "_low"),
                       code_for(ending->bounds->high, ending->codes, old.name() + "_high")},
                      {result});
      result = unclipped;
    }
    while (inputs.back() == kNone) inputs.pop_back();
    old.attributes.erase("beta");
    if (op == "QLinearAveragePool") old.attributes.erase("dilations");
    if (!domain.empty()) graph_.facts.opsets.try_emplace(std::string(domain), 1);
    const NodeId made = graph_.add_node(old.block(), old.name(), std::move(op), inputs, {result},
                                        std::move(old.attributes), std::string(domain));
    graph_.node(made).origins = std::move(old.origins);
  }

  void convolution(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<Codes> x = codes_of(node.input(0)), w = weights_of(node.input(1));
    const std::optional<ValueId> bias = bias_of(node);
    const std::optional<QuantizedEnd> y = x ? ending_of(node.output(), type_of(*x)) : std::nullopt;
    if (!x || !w || !bias || !y) return;
    replace(id, "QLinearConv", "",
            {x->values, x->scale, x->zero_point, w->values, w->scale, w->zero_point, y->codes.scale,
             y->codes.zero_point, *bias},
            y);
  }

  void gemm(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<Codes> a = codes_of(node.input(0)), b = weights_of(node.input(1));
    const std::optional<ValueId> bias = bias_of(node);
    if (!a || !b || !bias) return;
    if (*bias != kNone && (node.get("alpha", 1.0F) != 1 || node.get("beta", 1.0F) != 1)) return;
    const std::optional<QuantizedEnd> y = ending_of(node.output(), type_of(*a));
    const Codes out = y ? y->codes : Codes{};
    replace(id, "QGemm", kMicrosoft,
            {a->values, a->scale, a->zero_point, b->values, b->scale, b->zero_point, *bias, out.scale, out.zero_point},
            y);
  }

  void matmul(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<Codes> a = codes_of(node.input(0)), b = weights_of(node.input(1));
    if (!a || !b || (!per_tensor(*b) && graph_.value(b->values).rank() != 2)) return;
    if (const std::optional<QuantizedEnd> y = ending_of(node.output(), type_of(*a))) {
      replace(
          id, "QLinearMatMul", "",
          {a->values, a->scale, a->zero_point, b->values, b->scale, b->zero_point, y->codes.scale, y->codes.zero_point},
          y);
    } else {
      replace(id, "MatMulIntegerToFloat", kMicrosoft,
              {a->values, b->values, a->scale, b->scale, a->zero_point, b->zero_point}, std::nullopt);
    }
  }

  void compute(NodeId id) {
    const Node& node = graph_.node(id);
    const auto dilations = node.get<std::vector<std::int64_t>>("dilations");
    if (std::ranges::any_of(dilations, [](std::int64_t step) { return step != 1; })) return;
    std::vector<ValueId> inputs;
    DataType type = DataType::undefined;
    for (const ValueId input : node.inputs()) {
      const std::optional<Codes> codes = codes_of(input);
      if (!codes || (!inputs.empty() && type_of(*codes) != type)) return;
      type = type_of(*codes);
      inputs.insert(inputs.end(), {codes->values, codes->scale, codes->zero_point});
    }
    const std::optional<QuantizedEnd> y = ending_of(node.output(), type);
    if (!y) return;
    inputs.insert(node.is("Concat") ? inputs.begin() : inputs.end(), {y->codes.scale, y->codes.zero_point});
    replace(id, "QLinear" + node.op, kMicrosoft, std::move(inputs), y);
  }

  /// An operator that only moves values can move their codes, if all are on one grid.
  bool pass_codes(NodeId id) {
    const Node& node = graph_.node(id);
    const std::optional<Codes> first = codes_of(node.input(0));
    if (!first || !only_moves_values(graph_, node)) return false;
    std::vector<std::pair<int, ValueId>> inputs;
    for (const int index : data_inputs(node)) {
      const std::optional<Codes> codes = codes_of(node.input(index));
      if (!codes || !codes->same_grid(*first)) return false;
      inputs.emplace_back(index, codes->values);
    }
    std::vector<QuantizedEnd> endings;
    for (const ValueId output : node.outputs()) {
      const std::optional<QuantizedEnd> ending = output != kNone ? ending_of(output, type_of(*first)) : std::nullopt;
      if (!ending || ending->bounds || !ending->codes.same_grid(*first)) return false;
      endings.push_back(*ending);
    }
    for (const auto& [index, codes] : inputs) graph_.set_input(id, index, codes);
    for (std::size_t i = 0; i < endings.size(); ++i) {
      graph_.remove_node(endings[i].quantizer);
      graph_.set_output(id, i, endings[i].codes.values);
    }
    return true;
  }

  Graph& graph_;
};

}  // namespace

Graph to_qoperator(Graph qdq) {
  Rewriter rewriter(qdq);
  for (const NodeId id : ordered_nodes(qdq)) rewriter.rewrite(id);
  remove_unused(qdq);
  return qdq;
}

}  // namespace octile
