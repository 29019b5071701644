#pragma once

// Runs of element-wise nodes that compute one function of one value, such as a bias and SiLU, or a spelled-out GELU.

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

struct Chain {
  ValueId source = kNone;
  ValueId end = kNone;        ///< the source itself if there are no nodes
  std::vector<NodeId> nodes;  ///< in order of execution
};

/// The longest run of `allowed` nodes after `source` that read nothing else but constants, and from which only the end
/// is read by others.
Chain chain_after(const Graph& graph, ValueId source, const std::function<bool(const Node&)>& allowed);

/// Whether `function_of` knows the node, and its constants are scalars.
bool is_scalar_function(const Graph& graph, const Node& node);

/// What a chain of scalar functions makes of one number.
std::function<float(float)> function_of(const Graph& graph, const Chain& chain);

/// The interval that a Relu, or a Clip with constant limits, keeps values in.
std::optional<Range> clip_bounds(const Graph& graph, const Node& node);

}  // namespace octile
