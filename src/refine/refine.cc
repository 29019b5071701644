#include "refine/refine.h"

#include <algorithm>

#include "refine/bias.h"

namespace octile {

Refined refine(Draft& draft, StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor) {
  const Stage stage(monitor, "Correcting biases");
  const Placement placement = place_measured(draft, settings.target);
  if (std::ranges::count(settings.options.without, Refinement::bias_correction) == 0) {
    correct_biases(draft, rounding_tasks(draft, placement, settings.target), statistics, settings.resources.threads,
                   monitor);
  }
  return {};
}

}  // namespace octile
