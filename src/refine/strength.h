#pragma once

#include <optional>
#include <vector>

#include "refine/channel_facts.h"
#include "refine/streams.h"

namespace octile {

struct Rescaling {
  std::vector<float> factors;
  std::vector<float> offsets;  ///< added after the factors; empty for none
  double gain_db = 0;          ///< expected, at the readers' outputs
};

/// Tries several strengths of equalisation on a model of the noise at the readers' outputs: rounding of the
/// activations, rounding of the weights, and clipping of values that calibration did not see. `quantized` are the
/// stream's values that have a quantizer.
Rescaling choose_rescaling(const Graph& graph, const Target& target, const Stream& stream,
                           const AllChannelFacts& channels, const std::vector<const ChannelFacts*>& quantized);

}  // namespace octile
