#pragma once

#include <optional>

#include "graph/graph.h"

namespace octile {

/// The graph with a DequantizeLinear for each reader of an activation. ONNX Runtime makes the same change, but in a
/// time that grows with the square of the graph. Nothing where so few are shared that this does not matter.
std::optional<Graph> with_own_dequantizers(const Graph& graph);

}  // namespace octile
