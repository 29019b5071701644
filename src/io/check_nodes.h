#pragma once

#include "graph/graph.h"

namespace octile {

/// Throws an input error for a node that no runtime could run: one that lacks an input or output that its operator
/// needs, or whose weight has an impossible rank or kind of type. Later stages rely on this. Linear in the graph.
void check_nodes(const Graph& graph);

}  // namespace octile
