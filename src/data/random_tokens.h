#pragma once

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// A language model's outlying channels show on any tokens, and a dynamic range never clips, so random tokens are
/// enough to refine with. Empty for other models.
Data random_tokens(const Graph& graph);

}  // namespace octile
