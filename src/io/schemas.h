#pragma once

// What ONNX's schemas say about a node's types.

#include <onnx/defs/schema.h>

#include "graph/graph.h"

namespace octile {

/// Null for an operator that libonnx does not know.
const onnx::OpSchema* schema_of(const Graph& graph, const Node& node);

/// Gives a type to each input that lacks one but must have that of another input. A layer's weight thus tells the type
/// of what an unknown operator wrote.
void adopt_input_types(Graph& graph, const Node& node, const onnx::OpSchema& schema);

}  // namespace octile
