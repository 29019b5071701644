#pragma once

// Small questions and edits that several rewrites share.

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// The nodes that exist now, in no order of execution.
std::vector<NodeId> live_nodes(const Graph& graph);

bool is_needed(const Graph& graph, ValueId id);
/// Whether the node's results differ from run to run.
bool is_random(const Graph& graph, const Node& node);

/// The only reader of the node's output, if that is in the same block and may be rewritten. Otherwise kNone.
NodeId foldable_follower(const Graph& graph, NodeId id);
/// Removes the follower. The node takes over its output, and lists it among its origins.
void absorb_follower(Graph& graph, NodeId id, NodeId follower);
void add_origin(Node& node, const Node& folded);

/// A float32 constant as one number for each channel, if that is all it adds when broadcast to a tensor of that rank
/// with its channels on axis 1.
std::optional<std::vector<float>> channel_values(const Tensor* constant, std::size_t rank, std::size_t channels);

/// Gives the node a new constant under a new name, since others may read the old one.
void replace_constant(Graph& graph, NodeId id, std::size_t input, Tensor tensor);

}  // namespace octile
