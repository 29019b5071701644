#pragma once

// A plan may have been edited, so its names are checked where they meet the graph.

#include "base/fail.h"
#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

inline NodeId node_named(const Graph& graph, const std::string& name) {
  const NodeId id = graph.find_node(name);
  if (id == kNone) fail_input("the plan names a node '{}', which '{}' lacks", name, graph.facts.label);
  return id;
}

/// The value that the reader reads now.
inline ValueId value_read(const Graph& graph, const Reader& reader) {
  const ValueId id = graph.node(node_named(graph, reader.node)).input(static_cast<std::size_t>(reader.input));
  if (id == kNone) fail_input("the plan names input {} of '{}', which has none", reader.input, reader.node);
  return id;
}

inline void redirect(Graph& graph, const Reader& reader, ValueId to) {
  graph.set_input(node_named(graph, reader.node), static_cast<std::size_t>(reader.input), to);
}

}  // namespace octile
