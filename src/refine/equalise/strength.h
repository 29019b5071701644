#pragma once

#include <optional>
#include <vector>

#include "plan/channel_facts.h"
#include "refine/equalise/streams.h"

namespace octile {

struct Rescaling {
  std::vector<float> factors;
  std::vector<float> offsets;  ///< added after the factors; empty for none
  double gain_db = 0;          ///< expected, at the readers' outputs
};

/// A value's channels over all samples, and over a part of them.
struct ChannelPair {
  const ChannelFacts* all = nullptr;
  const ChannelFacts* part = nullptr;
};

/// Tries several strengths of equalisation on a model of the noise that rounding activations and weights adds at the
/// readers' outputs. `quantized` are the stream's values that have a quantizer. Factors come from the part of the
/// samples, and ranges from all: factors fitted to all would leave no room for a channel that has been quiet so far,
/// such as one that answers to a single class.
Rescaling choose_rescaling(const Graph& graph, const Target& target, const Stream& stream,
                           const AllChannelFacts& channels, const std::vector<ChannelPair>& quantized);

}  // namespace octile
