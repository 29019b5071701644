#pragma once

// Two ways to compute nodes whose inputs are constants.

#include <span>

#include "graph/graph.h"
#include "runtime/session.h"

namespace octile {

/// The output of one of the operators that weights and sizes usually hide behind, with no copy where none is needed.
/// Undefined for any other node. Its output's type and shape must have been inferred.
Tensor evaluate_natively(const Graph& graph, const Node& node);

/// Runs the nodes, which are in order and read only constants and each other, in one session, and replaces them with
/// the results that others read. Changes nothing and returns false if the runtime cannot compute them.
bool fold_in_session(Graph& graph, std::span<const NodeId> nodes, const SessionSettings& settings);

}  // namespace octile
