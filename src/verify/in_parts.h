#pragma once

// The check of a model that is too large to load whole. Each part is loaded, run on every sample, timed, and let go.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backends/backend.h"
#include "judge/fidelity.h"

namespace octile {

struct RunInParts {
  std::vector<Outputs> outputs;  ///< for each sample
  std::string runtime;           ///< with its version
  /// The sums of the parts' best times, for the first sample and for a decoder's step after it.
  double seconds = 0;
  std::optional<double> step_seconds;
  int cached_tokens = 0;
};

RunInParts run_in_parts(const Graph& model, std::span<const Sample> samples, const Backend& backend,
                        const SessionSettings& settings, Monitor& monitor);

/// The bytes of the weights in the largest of those parts.
std::uint64_t weights_in_largest_part(const Graph& model);

}  // namespace octile
