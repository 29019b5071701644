#pragma once

#include "graph/graph.h"
#include "octile/options.h"

namespace octile {

/// Makes the image input take uint8 pixels of `options.input_size`, in the layout that `options.bake_preprocessing`
/// names, and the graph do the rest. Does nothing if that option is not set. Needs opset 13 or later. Data must then
/// be opened for the baked graph, with the same options.
void bake_preprocessing(Graph& prepared, const Options& options);

}  // namespace octile
