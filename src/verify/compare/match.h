#pragma once

// Cuts a float model and its quantized form at the same tensors, whichever tool made it.

#include <optional>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

/// A node of the float model with the nodes after it that read nothing else, and what stands for them in the other.
struct MatchedPiece {
  NodeId head = kNone;
  ValueId end = kNone;
  ValueId counterpart = kNone;  ///< of the end, after its quantizer
  /// The quantized model's nodes that compute the counterpart from `sources`, in order. Empty if they cannot be copied.
  std::vector<NodeId> nodes;
  std::unordered_map<ValueId, ValueId> sources;  ///< from the quantized model's values to the float model's
};

struct Matching {
  std::vector<MatchedPiece> pieces;  ///< of the main graph, in order of execution
  /// By the quantized model's value: the bounds of a clip that was dropped there, since the quantizer saturates anyway.
  std::unordered_map<ValueId, Range> dropped_clips;
  std::size_t unmatched_layers = 0;
};

/// Matches tensors by name, and else by their place after a matched one. Both models need their types inferred.
Matching match_models(const Graph& floats, const Graph& quantized);

}  // namespace octile
