#pragma once

// Walks over a graph, each O(V + E).

#include <span>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// The nodes of each block, by block id, each after those that it reads from. A node with bodies reads what they
/// capture. An order that was already valid by id is kept. Throws on a cycle.
std::vector<std::vector<NodeId>> block_orders(const Graph& graph);

/// All nodes in the order of execution; a body's nodes come just before their owner.
std::vector<NodeId> ordered_nodes(const Graph& graph);

enum class Direction { forward, backward };

/// By node id: whether a path leads to the node from `starts` (forward), or from it to them. Paths enter and leave
/// bodies, and the starts count.
std::vector<bool> reachable(const Graph& graph, std::span<const NodeId> starts, Direction direction);

/// By node id: whether its results are constants once the inputs' shapes are fixed.
std::vector<bool> foldable_nodes(const Graph& graph);

/// Removes the nodes that no output needs, and the contents of constants that nothing reads.
void remove_unused(Graph& graph);

}  // namespace octile
