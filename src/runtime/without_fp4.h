#pragma once

#include <optional>

#include "graph/graph.h"

namespace octile {

/// ONNX Runtime has no kernels for FP4, so this is the graph with such weights in FP8 and with E8M0 scales in floats,
/// which hold them exactly. Nothing if it has none.
std::optional<Graph> without_fp4(const Graph& graph);

}  // namespace octile
