#pragma once

// Calibration always runs on the prepared model, so that one set of statistics serves every target and every choice
// of rewrites. A rewrite therefore says where the statistics of each value that it adds can be found.

#include <cstddef>
#include <functional>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// A channel that holds `scale` times another value's channel, plus `shift`.
struct ChannelSource {
  ValueId value = kNone;
  std::size_t channel = 0;
  float scale = 1;
  float shift = 0;
};

/// How a value follows from values that existed before it, which may have left the graph since.
struct Lineage {
  ValueId value = kNone;
  /// It holds the numbers of all of these. Empty for an older value, of which only the channels are described.
  std::vector<ValueId> sources;
  std::function<float(float)> function;  ///< that their numbers go through; empty for none
  std::vector<ChannelSource> channels;   ///< for each channel; empty if they are not known
  int axis = 1;                          ///< of its channels
  int source_axis = 1;
  double growth = 1;  ///< its size over that of its sources together
};

}  // namespace octile
