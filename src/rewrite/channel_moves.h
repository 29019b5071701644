#pragma once

// Follows channels through the nodes that only move them: Concat, Split, Slice, Gather, and the Reshapes and
// Transposes that leave each channel's plane whole.

#include <vector>

#include "rewrite/rewriting.h"

namespace octile {

/// Connected nodes that only move whole channels.
struct ChannelMoves {
  struct Sink {
    ValueId value = kNone;
    std::vector<ChannelSource> channels;  ///< of values that other nodes make
  };

  std::vector<NodeId> nodes;
  std::vector<Sink> sinks;  ///< what other nodes read of the results
};

/// Those that shuffle channels with a Transpose, and whose sinks all have channels on axis 1 again.
std::vector<ChannelMoves> find_shuffles(const Rewriting& model);

}  // namespace octile
