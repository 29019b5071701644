#pragma once

// A model cut into consecutive parts that run one at a time, so that only one part's weights are in memory.

#include <cstdint>
#include <span>
#include <vector>

#include "graph/graph.h"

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

/// The part as a model with these outputs, and the same ids. It takes inputs of any shape.
Graph graph_of(const Graph& graph, const Part& part, std::span<const DataType> input_types,
               std::vector<ValueId> outputs);

/// The node of the main graph that is the given one, or holds it in a body.
NodeId outermost(const Graph& graph, NodeId id);

}  // namespace octile
