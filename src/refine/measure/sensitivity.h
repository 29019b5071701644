#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "octile/report.h"
#include "plan/draft.h"
#include "refine/measure/attribution.h"

namespace octile {

class Evidence;

struct Survey {
  Sensitivity as_drafted;
  Ranges unclipped;  ///< wider ranges for the quantizers whose clipping caused their loss
  std::size_t unclipped_quantizers = 0;
  Sensitivity when_unclipped;

  /// Whichever of the two fits the draft's ranges.
  const Sensitivity& of(const Draft& draft) const;
};

/// Finds where the outputs' error comes from, within the allowance or else in `fewest_trials`. Sources are tried in
/// runs, and the worst runs are halved. With `least_share`, it stops once no run holds that share of the loss.
/// Nothing if that allows no useful number of trials.
std::optional<Survey> survey_sensitivity(const Draft& draft, const Evidence& evidence, std::size_t fewest_trials,
                                         std::optional<double> least_share);

/// The most sensitive layers of the placement, counting the quantizers that they read and write.
std::vector<LayerHarm> worst_layers(const Graph& graph, const Placement& placement, const Sensitivity& sensitivity);

}  // namespace octile
