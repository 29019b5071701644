#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "plan/choices.h"

namespace octile {

struct PlacedSite {
  ValueId value = kNone;
  std::vector<Use> readers;
  Precision precision = Precision::int8;
  bool produced = false;  ///< its producer writes it in integer, so everyone reads the quantized value
  std::size_t group = 0;
  bool has_fixed_grid = false;  ///< the rule of its producer gives the scale and zero point
};

/// Sites that one quantizer serves.
struct Group {
  std::vector<std::size_t> sites;
  std::vector<ValueId> measured;  ///< the values whose ranges it must cover
  std::optional<Range> bounds;    ///< of a clip that it can stand in for, if it stays within them
  std::vector<NodeId> shared_by;
};

/// Which nodes are integer and where activations are quantized. It needs no ranges and reads no weights.
struct Placement {
  std::vector<NodeId> order;
  std::vector<Choice> nodes;   ///< by node id
  std::vector<NodeId> hosts;   ///< by node id: the integer node that it is fused into, or kNone
  std::vector<ValueId> exits;  ///< by node id: its first output, or the end of what is fused into it
  std::vector<PlacedSite> sites;
  std::vector<Group> groups;

  /// The node that writes the value, or what that is fused into. kNone for an input.
  NodeId writer_of(const Value& value) const {
    return value.producer() != kNone && hosts[value.producer()] != kNone ? hosts[value.producer()] : value.producer();
  }
};

/// The one placement algorithm, O(V + E). Layers are as chosen. Another operator becomes integer where the target has
/// a kernel for it, its inputs are quantized anyway, and an integer layer reads what comes of it.
Placement place(const Graph& graph, const Target& target, const Choices& choices);

/// The integer nodes that must turn to float for the group's quantizer to go.
std::vector<NodeId> nodes_needing(const Graph& graph, const Target& target, const Placement& placement,
                                  const Group& group);

}  // namespace octile
