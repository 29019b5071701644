// Both branches of a merged decoder read the same weights, and a language model's head is its table transposed. The
// file holds each once, and the runtime makes its copies as it loads.

#include <map>
#include <set>

#include "emit/emit.h"
#include "graph/equal_constants.h"

namespace octile {
namespace {

/// Makes the readers of `copy` read `op` of the original, computed in their own blocks.
void read_through(Graph& graph, ValueId copy, const char* op, const std::vector<ValueId>& inputs, bool only_in_bodies) {
  std::map<BlockId, ValueId> made;
  for (const Use use : std::vector(graph.value(copy).uses())) {
    const Node& reader = graph.node(use.node);
    const bool repacks = reader.op.starts_with("MatMul") || reader.is("Gemm") || reader.is("DequantizeLinear");
    if (only_in_bodies && (reader.block() == kMainBlock || !repacks)) continue;
    const auto [found, fresh] = made.try_emplace(reader.block(), kNone);
    if (fresh)
      found->second =
          graph.add_op(reader.block(), graph.value(copy).name() + "_" + op, op, inputs, graph.value(copy).type);
    graph.set_input(use.node, static_cast<std::size_t>(use.input), found->second);
  }
}

}  // namespace

void share_equal_constants(Graph& graph) {
  EqualConstants equals(graph);
  std::set<ValueId> shared;
  for (ValueId id = 0, limit = static_cast<ValueId>(graph.value_limit()); id < limit; ++id) {
    if (!equals.is_candidate(id)) continue;
    ValueId original = equals.original_of(id);
    if (original != kNone) {
      graph.replace_uses(id, original);
    } else if (original = equals.transposed_original_of(id); original != kNone) {
      read_through(graph, id, "Transpose", {original}, false);
    } else {
      equals.remember(id);
      continue;
    }
    graph.value(id).constant = {};
    shared.insert(original);
  }
  // ONNX Runtime repacks a product's weight, and then refuses the model unless that lies in the product's own body.
  for (const ValueId id : shared) {
    const Shape shape = graph.constant(id)->shape();
    const ValueId sizes = graph.add_constant(graph.value(id).name() + "_shape", Tensor::of({std::ssize(shape)}, shape));
    read_through(graph, id, "Reshape", {id, sizes}, true);
  }
}

}  // namespace octile
