#pragma once

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// The graph with its inputs fixed to the sample's shapes, and the rest inferred from those.
Graph with_shapes_of(Graph graph, const Sample& sample);

}  // namespace octile
