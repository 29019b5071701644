#pragma once

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

/// Where only an activation function reads the value, cuts off the ends of its range on which that function is flat, as
/// SiLU and GELU are far below zero. The codes that this frees make every other value finer.
Range without_flat_ends(const Graph& graph, ValueId id, Range range);

}  // namespace octile
