// A mask hides a token by adding float32's lowest number to its score. In float16 that is infinite, and zero times it
// is NaN. A far smaller number hides the token just as well.

#include <algorithm>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {

bool limit_masks(Rewriting& model) {
  // BERT's own, and a few masks can be added up within float16.
  constexpr float kHidden = -1e4F;
  Graph& graph = model.graph;
  std::vector<NodeId> pending = model.candidates();
  std::erase_if(pending, [&](NodeId id) { return !graph.node(id).is("Softmax"); });
  std::vector<bool> seen(graph.node_limit());
  bool changed = false;
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    for (std::size_t slot = 0; slot < graph.node(id).inputs().size(); ++slot) {
      const ValueId input = graph.node(id).input(slot);
      if (const Tensor* constant = graph.constant(input);
          constant != nullptr && constant->type() == DataType::float32) {
        std::vector<float> values = to_floats(*constant);
        if (std::ranges::none_of(values, [](float value) { return value < kHidden; })) continue;
        for (float& value : values) value = std::max(value, kHidden);
        replace_constant(graph, id, slot, Tensor::of(constant->shape(), values));
        changed = true;
      } else if (const NodeId maker = input != kNone ? graph.value(input).producer() : kNone;
                 model.may_change(maker) && !seen[maker] && !counts_as_layer(graph, graph.node(maker))) {
        seen[maker] = true;
        pending.push_back(maker);
      }
    }
  }
  return changed;
}

}  // namespace octile::rewrites
