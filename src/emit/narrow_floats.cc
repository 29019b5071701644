// Quantizing works in float32. This gives what stayed float its 16-bit type. Integer layers keep float32 around them,
// since CPU runtimes fuse no other, unless the target's quantizers take float16.

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "emit/emit.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "graph/spill.h"
#include "io/onnx.h"

namespace octile {
namespace {

constexpr DataType kHalf = DataType::float16, kWide = DataType::float32;

Attributes conversion_to(DataType type) { return {{"to", static_cast<std::int64_t>(type)}}; }

/// A single number must not vanish either, since it may keep a norm from dividing by zero.
bool fits_float16(const Tensor& constant) {
  constexpr float kLargest = 65504, kSmallest = 0x1p-24F;
  constexpr std::int64_t kSlab = 1 << 20;
  const auto size = static_cast<std::int64_t>(constant.size());
  const Tensor flat = constant.reshaped({size});
  const auto fits = [&](float number) {
    return (std::abs(number) <= kLargest || std::isinf(number)) &&
           (size > 1 || number == 0 || std::abs(number) >= kSmallest);
  };
  bool all = true;
  for (std::int64_t first = 0; all && first < size; first += kSlab)
    all = std::ranges::all_of(to_floats(flat.rows(first, std::min(kSlab, size - first))), fits);
  release_mapped(constant);
  return all;
}

Tensor narrowed(const Tensor& constant, DataType type) {
  return constant.origin() != nullptr ? spilled_as(constant, type) : converted(constant, type);
}

class Narrower {
 public:
  Narrower(Graph& graph, const Plan& plan, const Target& target)
      : graph_(graph),
        quantizers_too_(target.half_quantizers),
        order_(ordered_nodes(graph)),
        spared_(plan.float32_nodes.begin(), plan.float32_nodes.end()),
        narrows_(graph.node_limit()) {
    for (const Decision& decision : plan.decisions) precisions_[decision.node] = decision.precision;
  }

  void run() {
    choose();
    for (const NodeId id : order_) {
      if (narrows_[id]) narrow(id);
    }
    remove_unused(graph_);
    // A value that is now only there in 16 bits gets its own name back.
    for (const auto& [wide, half] : halves_) {
      const Value& old = graph_.value(wide);
      if (old.uses().empty() && !old.is_output() && made_.contains(half) && !graph_.value(half).is_output())
        graph_.swap_names(wide, half);
    }
  }

 private:
  bool is_wide(ValueId id) const { return id != kNone && graph_.value(id).type == kWide; }

  bool can_narrow(const Node& node) const {
    const auto is_untyped = [&](ValueId id) { return id != kNone && graph_.value(id).type == DataType::undefined; };
    const auto is_too_large = [&](ValueId id) {
      return is_wide(id) && graph_.constant(id) != nullptr && !fits_float16(*graph_.constant(id));
    };
    const auto* filler = node.find<Tensor>("value");
    const bool names_its_type = node.attributes.contains("dtype") || node.op.starts_with("Random") ||
                                node.inputs().empty() || (node.is("ConstantOfShape") && filler == nullptr);
    if (names_its_type || !node.bodies().empty() || spared_.contains(node.name()) || !float16_inputs(graph_, node))
      return false;
    if (node.is("Cast") && graph_.value(node.input(0)).type == kHalf) return false;
    return std::ranges::none_of(node.inputs(), is_untyped) && std::ranges::none_of(node.outputs(), is_untyped) &&
           std::ranges::none_of(node.inputs(), is_too_large) && (filler == nullptr || fits_float16(*filler));
  }

  /// The nodes that the emitter added have no decision. They follow their readers, unless they serve an integer layer.
  void choose() {
    std::vector<bool> integer(graph_.node_limit());
    for (const NodeId id : order_) {
      const Node& node = graph_.node(id);
      const auto decided = precisions_.find(node.name());
      const auto follows_integer = [&](ValueId input) {
        const NodeId maker = input != kNone ? graph_.value(input).producer() : kNone;
        return maker != kNone && integer[maker] &&
               (!is_wide(input) || !precisions_.contains(graph_.node(maker).name()));
      };
      const bool converts = node.op.ends_with("uantizeLinear") && graph_.constant(node.input(0)) == nullptr;
      integer[id] = converts || (decided != precisions_.end() ? is_integer(decided->second)
                                                              : std::ranges::any_of(node.inputs(), follows_integer));
    }
    for (const NodeId id : std::views::reverse(order_)) {
      const Node& node = graph_.node(id);
      if (node.output() == kNone || (!quantizers_too_ && (integer[id] || node.is("QuantizeLinear")))) continue;
      const bool is_own = precisions_.contains(node.name()) && !node.is("DequantizeLinear");
      const bool follows =
          std::ranges::all_of(graph_.value(node.output()).uses(), [&](Use use) { return narrows_[use.node]; });
      narrows_[id] = (is_own || follows) && can_narrow(node);
    }
  }

  ValueId half_of(ValueId wide) {
    const auto [found, fresh] = halves_.try_emplace(wide, kNone);
    if (!fresh) return found->second;
    const Node* maker = graph_.producer(wide);
    if (maker != nullptr && maker->is("Cast") && graph_.value(maker->input(0)).type == kHalf)
      return found->second = maker->input(0);
    const ValueId half = found->second = add_half(wide);
    if (const Tensor* constant = graph_.constant(wide)) {
      graph_.set_constant(half, narrowed(*constant, kHalf));
    } else {
      graph_.add_node(graph_.block_of(wide), graph_.value(wide).name() + "_Cast", "Cast", {wide}, {half},
                      conversion_to(kHalf));
    }
    return half;
  }

  ValueId add_half(ValueId wide) {
    const ValueId half = graph_.add_value_like(wide, graph_.value(wide).name() + "_float16");
    graph_.value(half).type = kHalf;
    made_.insert(half);
    return half;
  }

  /// A Cast to float16 that reads the value hands its own output over, so that no Cast is left at the model's end.
  ValueId half_output(ValueId wide, BlockId block) {
    for (const Use use : graph_.value(wide).uses()) {
      const Node& reader = graph_.node(use.node);
      const ValueId half = reader.output();
      if (!reader.is("Cast") || reader.block() != block || graph_.value(half).type != kHalf) continue;
      narrows_[use.node] = false;
      graph_.remove_node(use.node);
      return half;
    }
    return add_half(wide);
  }

  void narrow(NodeId id) {
    Node& node = graph_.node(id);
    const std::vector<bool> takes = float16_inputs(graph_, node).value_or(std::vector<bool>());
    for (std::size_t i = 0; i < takes.size(); ++i) {
      if (takes[i] && is_wide(node.input(i))) graph_.set_input(id, i, half_of(node.input(i)));
    }
    for (std::size_t i = 0; i < node.outputs().size(); ++i) {
      const ValueId wide = node.output(i);
      if (!is_wide(wide)) continue;
      if (node.is("Cast")) node.attributes["to"] = static_cast<std::int64_t>(kHalf);
      if (node.is("ConstantOfShape")) node.attributes["value"] = converted(node.get<Tensor>("value"), kHalf);
      if (node.is("DequantizeLinear") && node.attributes.contains("output_dtype"))
        node.attributes["output_dtype"] = static_cast<std::int64_t>(kHalf);
      const ValueId half = halves_[wide] = half_output(wide, node.block());
      graph_.set_output(id, i, half);
      graph_.add_node(node.block(), node.name() + "_Cast", "Cast", {half}, {wide}, conversion_to(kWide));
    }
  }

  Graph& graph_;
  bool quantizers_too_;
  std::vector<NodeId> order_;
  std::set<std::string> spared_;
  std::map<std::string, Precision> precisions_;
  std::vector<bool> narrows_;          // by node
  std::map<ValueId, ValueId> halves_;  // by float32 value
  std::set<ValueId> made_;
};

/// CPU runtimes have next to no bfloat16 kernels, so only the constants get that type.
void store_in_bfloat16(Graph& graph, const Plan& plan) {
  constexpr std::size_t kLeastElements = 64;
  std::set<ValueId> constants;
  for (const Decision& decision : plan.decisions) {
    const NodeId id = is_integer(decision.precision) ? kNone : graph.find_node(decision.node);
    for (const ValueId input : id != kNone ? graph.node(id).inputs() : std::vector<ValueId>()) {
      const Tensor* constant = graph.constant(input);
      if (constant != nullptr && constant->type() == kWide && constant->size() >= kLeastElements &&
          graph.node(id).op != "MatMulNBits") {
        constants.insert(input);
      }
    }
  }
  for (const ValueId id : constants) {
    const std::string name = graph.value(id).name();
    const ValueId wide = graph.add_value_like(id, name + "_float32");
    graph.replace_uses(id, wide);
    graph.set_constant(id, narrowed(*graph.constant(id), DataType::bfloat16));
    graph.add_node(kMainBlock, name + "_Cast", "Cast", {id}, {wide}, conversion_to(kWide));
  }
}

}  // namespace

void narrow_floats(Graph& graph, const Plan& plan, const Target& target) {
  if (plan.float_type == DataType::bfloat16) store_in_bfloat16(graph, plan);
  if (plan.float_type == kHalf) Narrower(graph, plan, target).run();
}

}  // namespace octile
