// nncase reads opset 17 at most, and misreads later forms without a word. With every shape known, each can be written
// the older way.

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "graph/convert.h"
#include "graph/order.h"

namespace octile::kendryte {
namespace {

using Integers = std::vector<std::int64_t>;

constexpr std::int64_t kNewestOpset = 17;
constexpr std::int64_t kNewestIr = 8;

/// Rewrites one node. A node that takes its place keeps its name and outputs.
class Rewrite {
 public:
  Rewrite(Graph& graph, NodeId id) : graph_(graph), id_(id), old_(graph.node(id)) {}

  void apply(const std::string& chip) {
    if (is_expanded(chip, old_)) {
      if (old_.is("Gelu")) expand_gelu(chip != "k210");
      if (old_.is("Erf")) replace("Tanh", {erf_cubic(x())});
      if (old_.is("Mish")) replace("Mul", {x(), step("Tanh", {step("Softplus", {x()})})});
      if (old_.is("LayerNormalization")) expand_layer_norm();
    } else if (old_.is("Reshape") || old_.is("Squeeze") || old_.is("Unsqueeze") || old_.is("Flatten")) {
      if (!output_shape().empty()) replace("Reshape", {x(), integers(output_shape())});
    } else if (old_.op.starts_with("Reduce") && !old_.is("ReduceSum") && graph_.opset() > kNewestOpset) {
      lower_reduction();
    } else if (old_.is("Split")) {
      lower_split();
    } else if (old_.is("Pad")) {
      lower_pad();
    } else if (old_.is("Resize")) {
      lower_resize();
    } else if (old_.is("AveragePool")) {
      const auto dilations = old_.get<Integers>("dilations");
      if (std::ranges::any_of(dilations, [](std::int64_t step) { return step != 1; })) refuse("dilations");
      graph_.node(id_).attributes.erase("dilations");
    } else if (old_.is("Cast")) {
      replace("Cast", {x()}, {{"to", old_.integer("to", 0)}});
    }
  }

 private:
  ValueId x() const { return old_.input(0); }
  Shape output_shape() const { return shape_of(graph_, old_.output()); }
  std::size_t rank() const { return shape_of(graph_, x()).size(); }
  std::size_t axis_at(std::int64_t axis) const {
    return static_cast<std::size_t>(axis < 0 ? axis + static_cast<std::int64_t>(rank()) : axis);
  }

  [[noreturn]] void refuse(std::string_view feature) const {
    fail_input("nncase cannot compile node '{}' ({}) with {}. Export the model without that", old_.name(), old_.op,
               feature);
  }

  const Tensor& constant_input(std::size_t index) const {
    const Tensor* tensor = graph_.constant(old_.input(index));
    if (tensor == nullptr) refuse(text("an input {} that depends on the data", index));
    return *tensor;
  }

  ValueId number(double value) {
    return graph_.add_constant(old_.name() + "/number", Tensor::scalar(static_cast<float>(value)));
  }
  ValueId integers(const Integers& values) {
    return graph_.add_constant(old_.name() + "/sizes", Tensor::of({std::ssize(values)}, values));
  }

  /// A new node whose result has the shape of its first input, unless `shape` is given.
  ValueId step(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes = {},
               const std::optional<Shape>& shape = {}) {
    const ValueId result =
        graph_.add_op(kMainBlock, old_.name() + "/" + op, op, inputs, graph_.value(x()).type, std::move(attributes));
    set_shape(graph_.value(result), shape ? *shape : shape_of(graph_, inputs[0]));
    return result;
  }

  void replace(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes = {}) {
    graph_.remove_node(id_);
    const std::vector<ValueId> outputs = op == old_.op ? old_.outputs() : std::vector{old_.output()};
    graph_.add_node(kMainBlock, old_.name(), op, inputs, outputs, std::move(attributes));
  }

  /// erf(z) is within 0.0004 of tanh of this, which is also how Gelu's approximation is defined.
  ValueId erf_cubic(ValueId z) {
    const ValueId cube = step("Mul", {step("Mul", {z, z}), z});
    const ValueId sum = step("Add", {z, step("Mul", {cube, number(2 * 0.044715)})});
    return step("Mul", {sum, number(2 * std::numbers::inv_sqrtpi)});
  }

  void expand_gelu(bool has_erf) {
    const ValueId z = step("Div", {x(), number(std::numbers::sqrt2)});
    const bool exact = has_erf && old_.get<std::string>("approximate") != "tanh";
    const ValueId curve = exact ? step("Erf", {z}) : step("Tanh", {erf_cubic(z)});
    replace("Mul", {step("Mul", {x(), step("Add", {curve, number(1)})}), number(0.5)});
  }

  void expand_layer_norm() {
    for (const ValueId extra : {old_.output(1), old_.output(2)}) {
      if (extra != kNone && (graph_.value(extra).is_output() || !graph_.value(extra).uses().empty())) {
        refuse("its statistics as outputs");
      }
    }
    Shape reduced = output_shape();
    Integers axes;
    for (std::size_t axis = axis_at(old_.integer("axis", -1)); axis < reduced.size(); ++axis) {
      axes.push_back(static_cast<std::int64_t>(axis));
      reduced[axis] = 1;
    }
    const ValueId centred = step("Sub", {x(), step("ReduceMean", {x()}, {{"axes", axes}}, reduced)});
    const ValueId variance = step("ReduceMean", {step("Pow", {centred, number(2)})}, {{"axes", axes}}, reduced);
    const ValueId deviation = step("Sqrt", {step("Add", {variance, number(old_.get("epsilon", 1e-5F))})});
    const ValueId normal = step("Div", {centred, deviation});
    if (old_.input(2) == kNone) return replace("Mul", {normal, old_.input(1)});
    replace("Add", {step("Mul", {normal, old_.input(1)}), old_.input(2)});
  }

  void lower_reduction() {
    Integers axes = old_.input(1) == kNone ? Integers{} : to_integers(constant_input(1));
    if (axes.empty() && old_.integer("noop_with_empty_axes", 0) != 0) refuse("noop_with_empty_axes");
    if (axes.empty()) {
      axes.resize(rank());
      std::iota(axes.begin(), axes.end(), 0);
    }
    replace(old_.op, {x()}, {{"axes", axes}, {"keepdims", old_.integer("keepdims", 1)}});
  }

  void lower_split() {
    const std::size_t axis = axis_at(old_.integer("axis", 0));
    Integers sizes;
    for (const ValueId part : old_.outputs()) sizes.push_back(shape_of(graph_, part)[axis]);
    replace("Split", {x(), integers(sizes)}, {{"axis", static_cast<std::int64_t>(axis)}});
  }

  ValueId pads_for_all_axes() {
    if (old_.input(3) == kNone) return old_.input(1);
    const Integers given = to_integers(constant_input(1)), axes = to_integers(constant_input(3));
    Integers pads(2 * rank());
    for (std::size_t index = 0; index < axes.size(); ++index) {
      pads[axis_at(axes[index])] = given[index];
      pads[axis_at(axes[index]) + rank()] = given[index + axes.size()];
    }
    return integers(pads);
  }

  /// On both chips, nncase can pad with zero whatever the value.
  void lower_pad() {
    constexpr float kLargestShift = 1e4F;
    const ValueId pads = pads_for_all_axes();
    if (old_.input(2) == kNone) return replace("Pad", {x(), pads}, old_.attributes);
    const bool fills = old_.get<std::string>("mode", "constant") == "constant" && constant_input(2).size() > 0;
    const float value = fills ? to_floats(constant_input(2))[0] : 0;
    if (value == 0 || graph_.value(x()).type != DataType::float32) {
      return replace("Pad", {x(), pads, old_.input(2)}, old_.attributes);
    }
    if (!(std::abs(value) < kLargestShift)) refuse(text("a value of {}", value));
    replace("Add", {step("Pad", {step("Sub", {x(), number(value)}), pads}, {}, output_shape()), number(value)});
  }

  void lower_resize() {
    if (old_.integer("antialias", 0) != 0) refuse("antialias");
    if (old_.get<std::string>("mode") == "cubic") refuse("cubic interpolation");
    const Shape from = shape_of(graph_, x()), to = output_shape();
    if (from.size() != 4 || from[0] != to[0] || from[1] != to[1]) refuse("axes other than the last two of four");
    Attributes attributes = old_.attributes;
    for (const char* newer : {"antialias", "axes", "keep_aspect_ratio_policy"}) attributes.erase(newer);
    // nncase 1.x cannot skip an omitted input, but takes an empty one.
    const ValueId nothing = graph_.add_constant(old_.name() + "/nothing", Tensor::allocate(DataType::float32, {0}));
    replace("Resize", {x(), nothing, nothing, integers(output_shape())}, std::move(attributes));
  }

  Graph& graph_;
  NodeId id_;
  Node old_;
};

}  // namespace

bool is_expanded(const std::string& chip, const Node& node) {
  // nncase 1.9 imports Erf, but cannot generate code for it beside other element-wise operators.
  return node.is("Gelu") || node.is("Mish") || node.is(chip == "k210" ? "Erf" : "LayerNormalization");
}

void lower(const std::string& chip, Graph& graph) {
  for (const NodeId id : ordered_nodes(graph)) Rewrite(graph, id).apply(chip);
  remove_unused(graph);
  graph.facts.opsets = {{"", std::min(graph.opset(), kNewestOpset)}};
  graph.facts.ir_version = std::min(graph.facts.ir_version, kNewestIr);
}

}  // namespace octile::kendryte
