#pragma once

// Where channels can be rescaled without changing what the model computes.

#include <vector>

#include "graph/layers.h"
#include "plan/placement.h"

namespace octile {

/// Values that must be rescaled together, because operators that commute with a positive factor join them.
struct Stream {
  /// A constant that takes the factors.
  struct Source {
    Use constant;
    int axis = 0;
    bool is_bias = false;  ///< of a layer norm, so it can take an offset too
  };

  std::vector<ValueId> values;
  std::vector<Layer> readers;  ///< whose weights take the inverse
  std::vector<Layer> writers;
  std::vector<Source> sources;  ///< empty if a Mul must be put before the readers of the one value
  bool can_shift = false;
};

/// Streams that feed a layer with a fixed input range. Factors are folded in where they can be, and a Mul is added
/// only where that breaks no fusion.
std::vector<Stream> find_streams(const Graph& graph, const Target& target, const Placement& placement);

}  // namespace octile
