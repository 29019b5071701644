#pragma once

#include <optional>

#include "graph/graph.h"

namespace octile {

/// The graph with each random operator reading a fixed table instead, chosen by the node's name. Two forms of a
/// generative model then draw the same noise on every run, so that their outputs can be compared. Nothing if the graph
/// draws none, or its opset is below 11.
std::optional<Graph> with_fixed_noise(const Graph& graph);

}  // namespace octile
