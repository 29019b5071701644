#pragma once

// A model cut into consecutive parts that run one at a time, so that only one part's weights are in memory.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

struct Part {
  std::vector<NodeId> nodes;     ///< of the main graph
  std::vector<Use> readers;      ///< of the given weights, in those nodes or their bodies
  std::vector<ValueId> inputs;   ///< the model's, or earlier parts' outputs
  std::vector<ValueId> outputs;  ///< what later parts read
  std::vector<ValueId> spent;    ///< inputs that no later part reads
};

/// Cuts where the fewest values cross, after every few of the `readers`: for a transformer, between its blocks.
std::vector<Part> cut_into_parts(const Graph& graph, std::span<const Use> readers);

/// What the part reads of the model's inputs and the earlier parts' outputs.
Sample feed_of(const Graph& graph, const Part& part, const Sample& carried);

/// The part as a model with these outputs, and the same ids. It takes inputs like `feed`, of any size.
Graph graph_of(const Graph& graph, const Part& part, const Sample& feed, std::vector<ValueId> outputs);

/// Drops the pages of the mapped weights from memory.
void release_weights(const Graph& graph);

/// The node of the main graph that is the given one, or holds it in a body.
NodeId outermost(const Graph& graph, NodeId id);

}  // namespace octile
