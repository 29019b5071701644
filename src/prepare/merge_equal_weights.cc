#include <algorithm>

#include "graph/equal_constants.h"
#include "prepare/rewrites.h"

namespace octile {

void merge_equal_weights(Graph& graph) {
  EqualConstants equals(graph);
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const auto is_frozen = [&](Use use) { return graph.node(use.node).frozen; };
    if (!equals.is_candidate(id) || graph.value(id).constant.type() != DataType::float32 ||
        std::ranges::any_of(graph.value(id).uses(), is_frozen)) {
      continue;
    }
    if (const ValueId original = equals.original_of(id); original != kNone) {
      graph.replace_uses(id, original);
      graph.value(id).constant = {};
    } else {
      equals.remember(id);
    }
  }
}

}  // namespace octile
