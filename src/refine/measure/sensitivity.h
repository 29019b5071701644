#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "refine/effort.h"
#include "refine/measure/simulator.h"

namespace octile {

/// The outputs' loss with one source of error alone. Small errors add up, so their sum stands for a whole plan's.
struct Harm {
  std::vector<double> of_value;    ///< by value id, of its quantizer
  std::vector<double> of_weights;  ///< by node id

  double of_group(const Placement& placement, const Group& group) const;
  double total(const Placement& placement) const;
};

struct Survey {
  Harm harm;
  /// The draft without clipping where that was what did the harm.
  Draft unclipped;
  Harm unclipped_harm;
  std::size_t ranges_changed = 0;
};

/// Finds where the outputs' error comes from within `allowance.probe_runs`: sources are tried in runs, and the most
/// harmful runs are halved. Nothing if the model is too large for a useful number of trials.
std::optional<Survey> survey_harm(const Draft& draft, const StatisticsData& statistics, const Allowance& allowance,
                                  const RefineSettings& settings, Monitor& monitor);

/// The layers of the placement that do most harm, counting the quantizers that they read and write.
std::vector<LayerHarm> worst_layers(const Graph& graph, const Placement& placement, const Harm& harm);

}  // namespace octile
