#pragma once

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// A decoder's outlying channels show on any tokens, and a dynamic range never clips, so random tokens are enough to
/// refine it with. Empty unless the last layer scores the vocabulary: an encoder fitted so does worse on real text.
Data random_tokens(const Graph& graph);

}  // namespace octile
