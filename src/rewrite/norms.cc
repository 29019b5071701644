// Before opset 17, exporters spell a layer norm as (x - mean) / sqrt(variance + epsilon) * gain + bias. No 8- or 16-bit
// scale suits the squares inside it.

#include <algorithm>

#include "graph/convert.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

/// Follows sole readers, and remembers the nodes that it passed.
class NormWalk {
 public:
  explicit NormWalk(const Rewriting& model) : model_(model), graph_(model.graph) {}

  /// Null unless that operator alone reads the value.
  const Node* step(ValueId from, std::string_view op) {
    return take(from != kNone ? graph_.sole_reader(from) : kNone, op);
  }

  const Node* take(NodeId id, std::string_view op) {
    const Node* node = model_.changeable(id, op);
    if (node != nullptr) nodes.push_back(id);
    return node;
  }

  /// The constant of that many numbers that the reader of `from` combines it with, if there is one. Moves `from` on.
  ValueId operand(ValueId& from, std::string_view op, std::size_t size) {
    const Node* node = model_.changeable(graph_.sole_reader(from), op);
    const ValueId other = node != nullptr ? node->input(node->input(0) == from ? 1 : 0) : kNone;
    const Tensor* constant = graph_.constant(other);
    if (constant == nullptr || constant->size() != size || constant->shape().size() > 1) return kNone;
    from = step(from, op)->output();
    return other;
  }

  bool averages_last_axis(const Node* mean) const {
    if (mean == nullptr || mean->integer("keepdims", 1) == 0) return false;
    const Tensor* given = graph_.constant(mean->input(1));
    const Integers axes = given != nullptr ? to_integers(*given) : mean->get<Integers>("axes");
    const auto rank = static_cast<std::int64_t>(graph_.value(mean->input(0)).rank().value_or(0));
    return axes == Integers{-1} || axes == Integers{rank - 1};
  }

  /// The square of a value that is read otherwise only once. kNone if there is none.
  ValueId square_of(ValueId centred) {
    const std::vector<Use>& uses = graph_.value(centred).uses();
    for (const Use use : uses) {
      const Node& node = graph_.node(use.node);
      const Tensor* power = node.is("Pow") ? graph_.constant(node.input(1)) : nullptr;
      const bool squares = power != nullptr ? uses.size() == 2 && to_floats(*power) == std::vector{2.0F}
                                            : node.is("Mul") && uses.size() == 3 && node.input(0) == node.input(1);
      if (squares && take(use.node, node.op) != nullptr) return node.output();
    }
    return kNone;
  }

  std::vector<NodeId> nodes;

 private:
  const Rewriting& model_;
  const Graph& graph_;
};

bool fuse_norm_from(Rewriting& model, NodeId first) {
  Graph& graph = model.graph;
  NormWalk walk(model);
  const Node* mean = walk.take(first, "ReduceMean");
  if (!walk.averages_last_axis(mean)) return false;
  const ValueId input = mean->input(0);
  const Node* centre = walk.step(mean->output(), "Sub");
  const Dimensions shape = graph.value(input).shape.value_or(Dimensions());
  if (centre == nullptr || centre->input(0) != input || graph.value(centre->output()).is_output() || shape.empty() ||
      !shape.back().known())
    return false;
  const Node* variance = walk.step(walk.square_of(centre->output()), "ReduceMean");
  if (!walk.averages_last_axis(variance)) return false;
  ValueId end = variance->output();
  const ValueId epsilon = walk.operand(end, "Add", 1);
  const Node* root = epsilon != kNone ? walk.step(end, "Sqrt") : nullptr;
  const Node* quotient = root != nullptr ? walk.step(root->output(), "Div") : nullptr;
  if (quotient == nullptr || quotient->input(0) != centre->output()) return false;

  end = quotient->output();
  const auto width = static_cast<std::size_t>(shape.back().size);
  std::vector inputs = {input, walk.operand(end, "Mul", width)};
  if (const ValueId bias = walk.operand(end, "Add", width); bias != kNone) inputs.push_back(bias);
  const std::string name = graph.node(walk.nodes.back()).name();
  if (inputs[1] == kNone)
    inputs[1] = graph.add_constant(name + "_gain", Tensor::of({shape.back().size}, std::vector(width, 1.0F)));
  const Attributes attributes = {{"epsilon", to_floats(*graph.constant(epsilon))[0]}};
  model.add(name, "LayerNormalization", inputs, end, model.remove(walk.nodes), attributes);
  return true;
}

}  // namespace

bool fuse_norms(Rewriting& model) {
  constexpr std::int64_t kOpsetOfNorm = 17;
  bool changed = false;
  for (const NodeId id : model.candidates())
    changed |= model.graph.opset() >= kOpsetOfNorm && fuse_norm_from(model, id);
  return changed;
}

}  // namespace octile::rewrites
