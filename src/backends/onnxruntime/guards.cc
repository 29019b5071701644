// ONNX Runtime rewrites a graph before it fuses quantizers, in ways that would make the plan untrue. A guard is a node
// that changes no value, placed where it breaks the pattern that such a rewrite looks for.

#include <algorithm>
#include <initializer_list>
#include <ranges>

#include "backends/onnxruntime/backend.h"
#include "emit/writer.h"
#include "graph/elementwise.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "plan/inherited.h"

namespace octile {
namespace {

constexpr int kMostDropped = 16;

bool is_any(const Node& node, std::initializer_list<std::string_view> ops) {
  return node.domain.empty() && std::ranges::find(ops, node.op) != ops.end();
}

/// The runtime moves quantizers across these, or may drop them.
bool lets_quantizers_through(const Node& node) {
  return is_any(node, {"MaxPool", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Slice", "Identity", "Dropout",
                       "Cast", "Expand"});
}

/// The runtime may merge these into the layer before them.
bool folds_into_layer(const Graph& graph, const Node& node, ValueId input) {
  if (is_any(node, {"Add", "Sum"}) && graph.producer(input) != nullptr &&
      is_any(*graph.producer(input), {"MatMul", "Gemm"})) {
    return true;
  }
  return node.is("BatchNormalization") || (is_any(node, {"Add", "Mul"}) && (graph.constant(node.input(0)) != nullptr ||
                                                                            graph.constant(node.input(1)) != nullptr));
}

bool does_nothing(const Node& node) { return is_any(node, {"Identity", "Dropout", "Cast"}); }

/// The runtime merges two pairs in a row into one with a new scale, which the integer biases around then do not fit.
bool would_merge_pairs(const Graph& graph, const Node& node) {
  if (!node.is("QuantizeLinear")) return false;
  const Node* before = graph.producer(node.input(0));
  for (int step = 0; step < kMostDropped && before != nullptr && does_nothing(*before); ++step)
    before = graph.producer(before->input(0));
  if (before == nullptr || !before->is("DequantizeLinear") || before->block() != node.block()) return false;
  const std::optional<Quantizer> first = quantizer_of_node(graph, *before), second = quantizer_of_node(graph, node);
  return first && second && first->type == second->type && !same_grid(*first, *second);
}

/// The runtime hands the attribute on to its integer kernel, which refuses it. False if the pool needs it.
bool drop_dilations(Node& pool) {
  const auto dilations = pool.get<std::vector<std::int64_t>>("dilations");
  if (std::ranges::count(dilations, 1) != std::ssize(dilations)) return false;
  pool.attributes.erase("dilations");
  return true;
}

/// By value: whether a body reads it from outside.
std::vector<bool> find_captured(const Graph& graph, const std::vector<NodeId>& order) {
  std::vector<bool> captured(graph.value_limit());
  const auto note = [&](const std::vector<ValueId>& read, BlockId block) {
    for (const ValueId id : read) {
      if (id != kNone && graph.block_of(id) != block) captured[id] = true;
    }
  };
  for (const NodeId id : order) {
    note(graph.node(id).inputs(), graph.node(id).block());
    for (const BlockId body : graph.node(id).bodies()) note(graph.block(body).outputs(), body);
  }
  return captured;
}

class Guards {
 public:
  explicit Guards(Writer& writer) : writer_(writer), graph_(writer.graph) {}

  /// The runtime does this before any provider sees the graph, so it also holds for an accelerator.
  void add_to_float_layers() {
    const std::vector<NodeId> order = ordered_nodes(graph_);
    follow_quantizers(order);
    std::vector<NodeId> floats, products;
    for (const NodeId id : order) {
      const Node& node = graph_.node(id);
      if (!counts_as_layer(graph_, node) || is_integer(writer_.precision_of(node))) continue;
      // It would merge the two into a Gemm between Reshapes, which Qualcomm's provider refuses before a quantizer.
      if (node.is("MatMul") && adds_after(node) && quantized_[node.output()] != Quantized::no) {
        products.push_back(id);
      } else if (would_turn_integer(node)) {
        floats.push_back(id);
      }
    }
    for (const NodeId id : floats) guard_input(id);
    for (const NodeId id : products) guard_output(id, false);
  }

  void add() {
    keep_fusions_whole();
    const std::vector<NodeId> order = ordered_nodes(graph_);
    std::vector<NodeId> fenced = follow_quantizers(order);
    std::vector<NodeId> floats, products;
    for (const NodeId id : order) {
      const Node& node = graph_.node(id);
      const Precision precision = writer_.precision_of(node);
      if (node.is("AveragePool") && !drop_dilations(graph_.node(id)) && is_integer(precision)) floats.push_back(id);
      // It would pool the codes, which outside an integer convolution's layout is some 40 times slower.
      if (node.is("MaxPool") && !is_integer(precision) && quantized_[node.output()] >= Quantized::yes &&
          !dequantized_[node.input(0)]) {
        fenced.push_back(id);
      }
      if (precision == Precision::int8 && would_turn_float(node)) products.push_back(id);
      if (!is_integer(precision) && (would_turn_integer(node) || would_merge_pairs(graph_, node))) floats.push_back(id);
    }
    for (const NodeId id : floats) guard_input(id);
    for (const NodeId id : products) guard_output(id, quantized_[graph_.node(id).output()] == Quantized::wide);
    for (const NodeId id : fenced) guard_output(id, true);
  }

 private:
  enum class Quantized { no, once_folded, yes, wide };

  /// Returns the nodes whose outputs no quantizer may be moved on to.
  std::vector<NodeId> follow_quantizers(const std::vector<NodeId>& order) {
    dequantized_.resize(graph_.value_limit());
    quantized_.resize(graph_.value_limit(), Quantized::no);
    const std::vector<bool> captured = find_captured(graph_, order);
    std::vector<NodeId> fenced;
    for (const NodeId id : order) {
      const Node& node = graph_.node(id);
      if (node.output() == kNone) continue;
      const bool carries = (lets_quantizers_through(node) || node.is("Pad")) && dequantized_[node.input(0)];
      // The runtime aborts the process when it moves a DequantizeLinear on to a value that a body reads.
      if (carries && captured[node.output()] && graph_.value(node.output()).type == DataType::float32)
        fenced.push_back(id);
      dequantized_[node.output()] = node.is("DequantizeLinear") || (carries && !captured[node.output()]);
    }
    for (const NodeId id : std::views::reverse(order)) follow_quantized(graph_.node(id));
    return fenced;
  }

  /// The runtime gives each reader of a DequantizeLinear a copy of it, and then no longer sees that a float GELU
  /// reads one value twice. A Sum of one input is a single reader.
  void keep_fusions_whole() {
    for (const NodeId id : ordered_nodes(graph_)) {
      if (!graph_.node(id).is("DequantizeLinear")) continue;
      const Chain chain = chain_after(graph_, graph_.node(id).output(), [&](const Node& node) {
        return is_scalar_function(graph_, node) && !is_integer(writer_.precision_of(node));
      });
      const auto has = [&](const char* op) {
        return std::ranges::any_of(chain.nodes, [&](NodeId each) { return graph_.node(each).is(op); });
      };
      if (graph_.value(chain.source).uses().size() < 2 || !has("Mul") || !(has("Erf") || has("Tanh"))) continue;
      const Node& first = graph_.node(chain.nodes.front());
      const ValueId whole = graph_.add_value_like(chain.source, first.name() + "_guarded");
      graph_.replace_uses(chain.source, whole);
      add_guard(first, "Sum", {chain.source}, whole);
    }
  }

  void follow_quantized(const Node& node) {
    if (node.output() == kNone) return;
    const bool quantizes = node.is("QuantizeLinear");
    const Quantized width = bits_of(graph_.value(node.output()).type) == 16 ? Quantized::wide : Quantized::yes;
    const Quantized after = quantizes ? width : quantized_[node.output()];
    if (after == Quantized::no) return;
    for (const int index : data_inputs(node)) {
      const ValueId input = node.input(index);
      if (quantizes || lets_quantizers_through(node) || clip_bounds(graph_, node)) {
        quantized_[input] = std::max(quantized_[input], after);
      } else if (folds_into_layer(graph_, node, input)) {
        quantized_[input] = std::max(quantized_[input], Quantized::once_folded);
      }
    }
  }

  /// A node with quantizers on both sides runs in integer, and the runtime rounds a layer's weights by itself for that.
  bool would_turn_integer(const Node& node) const {
    if (node.output() == kNone || lets_quantizers_through(node)) return false;
    const Quantized after = quantized_[node.output()];
    const auto inputs_are_dequantized = [&] {
      return std::ranges::all_of(data_inputs(node), [&](int index) { return dequantized_[node.input(index)]; });
    };
    if (node.is("MatMul")) {
      return inputs_are_dequantized() || (after != Quantized::no && adds_after(node) && dequantized_[node.input(0)]);
    }
    if (is_any(node, {"Conv", "ConvTranspose", "Gemm"})) return after != Quantized::no && dequantized_[node.input(0)];
    const OperatorRule* rule = writer_.target.rule_for(node);
    const bool has_kernel =
        (rule != nullptr && rule->role != OperatorRule::Role::pass) || is_any(node, {"Softmax", "Where"});
    return has_kernel && after >= Quantized::yes && inputs_are_dequantized();
  }

  bool adds_after(const Node& node) const {
    const NodeId reader = first_reader(node.output());
    return reader != kNone && graph_.node(reader).is("Add");
  }

  /// The value's sole reader once the runtime has dropped the nodes that do nothing, or kNone.
  NodeId first_reader(ValueId value) const {
    NodeId reader = graph_.sole_reader(value);
    for (int step = 0; step < kMostDropped && reader != kNone; ++step) {
      if (!does_nothing(graph_.node(reader))) break;
      reader = graph_.sole_reader(graph_.node(reader).output());
    }
    return reader;
  }

  /// An integer product with a float output runs in float if the runtime takes a reader for a part of it.
  bool would_turn_float(const Node& node) const {
    if (!is_any(node, {"MatMul", "Gemm"})) return false;
    const Value& result = graph_.value(node.output());
    if (quantized_[node.output()] == Quantized::wide) return true;
    // That the product is an output too does not stop it from taking the clip.
    if (result.uses().size() == 1 && is_any(graph_.node(result.uses()[0].node), {"Relu", "Clip"})) return true;
    const NodeId reader = first_reader(node.output());
    // A quantizer must be the only reader, or none at all.
    if (reader == kNone) return quantized_[node.output()] == Quantized::yes;
    const Node& next = graph_.node(reader);
    if (is_any(next, {"Relu", "Clip"})) return true;
    if (node.is("Gemm")) return node.input(2) == kNone && is_any(next, {"Sum", "Transpose"});
    // With the Add it would make a Gemm with a float bias, which it does for matrices and for fixed shapes.
    // It knows the shapes behind its own operators, which octile may not.
    const auto is_fixed = [&](ValueId id) { return graph_.value(id).fixed_shape().has_value(); };
    return next.is("Add") && (result.rank().value_or(2) == 2 || is_fixed(node.output()) ||
                              std::ranges::all_of(graph_.inputs(), is_fixed));
  }

  void guard_input(NodeId id) {
    const Node& node = graph_.node(id);
    const int index = data_inputs(node).front();
    const ValueId guarded = graph_.add_value_like(node.input(index), node.name() + "_guarded");
    add_barrier(node, node.input(index), guarded);
    graph_.set_input(id, index, guarded);
  }

  void guard_output(NodeId id, bool stop_quantizers) {
    const Node& node = graph_.node(id);
    const ValueId result = node.output();
    const std::optional<std::size_t> rank = graph_.value(result).rank();
    const ValueId unguarded = graph_.detach_producer(result, node.name() + "_unguarded");
    if (stop_quantizers || !rank) return add_barrier(node, unguarded, result);
    // A size of 0 keeps that axis as it is.
    add_guard(node, "Reshape", {unguarded, add_sizes(node, std::vector<std::int64_t>(*rank, 0))}, result);
  }

  /// No quantizer crosses a Flatten, and neither that nor a Reshape copies. A Sum of one input does copy, but needs no
  /// sizes, and the transposes around integer convolutions cancel across it.
  void add_barrier(const Node& node, ValueId from, ValueId to) {
    const Dimensions shape = graph_.value(from).shape.value_or(Dimensions{});
    if (node.is("Gemm") || shape.size() == 2) return add_guard(node, "Flatten", {from}, to);
    const bool sized = !shape.empty() && std::ranges::all_of(shape | std::views::drop(1), &Dimension::known);
    if (!sized || !is_any(node, {"Conv", "ConvTranspose", "MatMul"})) return add_guard(node, "Sum", {from}, to);
    std::vector<std::int64_t> sizes = {0};
    for (const Dimension& dimension : shape | std::views::drop(1)) sizes.push_back(dimension.size);
    const ValueId flat = graph_.add_value(node.name() + "_flat", DataType::float32);
    add_guard(node, "Flatten", {from}, flat);
    add_guard(node, "Reshape", {flat, add_sizes(node, sizes)}, to);
  }

  ValueId add_sizes(const Node& guarded, const std::vector<std::int64_t>& sizes) {
    return graph_.add_constant(guarded.name() + "_guard_shape", Tensor::of(Shape{std::ssize(sizes)}, sizes));
  }

  void add_guard(const Node& guarded, const char* op, const std::vector<ValueId>& inputs, ValueId output) {
    graph_.add_node(guarded.block(), guarded.name() + "_guard", op, inputs, {output});
  }

  Writer& writer_;
  Graph& graph_;
  std::vector<bool> dequantized_;     // by value: the runtime will see a DequantizeLinear before it
  std::vector<Quantized> quantized_;  // by value: and a QuantizeLinear after it
};

}  // namespace

void guard_against_rewrites(Writer& writer) { Guards(writer).add(); }

void guard_float_layers(Writer& writer) { Guards(writer).add_to_float_layers(); }

}  // namespace octile
