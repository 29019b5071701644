#pragma once

#include <map>
#include <span>
#include <string>

#include "graph/graph.h"

namespace octile {

using InputShapes = std::map<std::string, Shape>;

/// Reads the words of --input-shape. The name may be left out where the model has one input. Throws for a shape that
/// the input cannot have, or has already.
InputShapes parse_input_shapes(const Graph& model, std::span<const std::string> words);

/// The shapes that are fixed in `fixed` and open in `model`.
InputShapes shapes_fixed_in(const Graph& fixed, const Graph& model);

/// Gives the inputs those shapes. Every other dimension that shares a symbol with one of theirs follows.
Graph with_input_shapes(Graph model, const InputShapes& shapes);

}  // namespace octile
