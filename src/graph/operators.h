#pragma once

// Facts about ONNX's operators that no target changes.

#include <cstddef>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// The inputs that carry the numbers computed on, as opposed to shapes, indices, limits and conditions.
std::vector<int> data_inputs(const Node& node);

/// Whether each output number is one of the input's numbers, or zero.
bool only_moves_values(const Graph& graph, const Node& node);

/// Whether the node reads just the shape of its input.
bool reads_only_shape(const Node& node);

/// Whether the value has channels on axis 1 and a single position, as a pooled tensor does.
bool is_one_for_each_channel(const Value& value);

/// The inputs of a norm or a Mul that scale the channels of its first output, and nothing else. A second one is a bias.
std::vector<int> gain_inputs(const Graph& graph, const Node& node);

/// The Add of a per-column constant that alone reads a MatMul's output, and which of its inputs that constant is.
/// Its node is kNone if there is none.
Use bias_after(const Graph& graph, const Node& matmul);

}  // namespace octile
