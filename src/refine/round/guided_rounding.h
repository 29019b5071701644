#pragma once

// Weight-only rounding that samples steer. The model runs once over them, a part at a time.

#include <cstdint>
#include <span>
#include <vector>

#include "refine/round/block_rounding.h"
#include "runtime/session.h"

namespace octile {

struct GuidedSettings {
  RoundingSettings rounding;
  bool scale_inputs = false;
  std::size_t probed_rows = 0;  ///< that each layer's harm is measured on; 0 not to measure
  int threads = 1;
  std::uint64_t memory = 0;  ///< bytes allowed
  SessionSettings session;
};

/// Each list but the edits has one entry for each weight.
struct RoundedWeights {
  std::vector<RoundedWeight> weights;
  std::vector<std::vector<float>> factors;  ///< that its columns were multiplied by; empty for none
  std::vector<double> harms;                ///< comparable with each other
  std::vector<ChannelEdit> input_edits;     ///< undo the factors
};

/// Throws a limit error if even one part does not fit in memory.
RoundedWeights round_guided(const Graph& graph, std::span<const StoredWeight> weights, std::vector<Sample> samples,
                            const GuidedSettings& settings, Monitor& monitor);

/// Bytes, for the largest part, besides its activations.
std::uint64_t guided_memory(const Graph& graph, std::span<const StoredWeight> weights);

}  // namespace octile
