#pragma once

#include <cstddef>
#include <vector>

#include "base/monitor.h"
#include "calibrate/budget.h"
#include "calibrate/choose.h"
#include "octile/report.h"
#include "plan/draft.h"

namespace octile {

struct RefineSettings {
  const Target& target;
  const Options& options;
  const RangeChooser& chooser;
  Resources resources;
  const Graph& reference;    ///< the float model that a user's metric is first taken on
  std::size_t reserved = 0;  ///< the first kept samples belong to the final check
  bool has_data = false;     ///< without it, only what needs no further pass is done
  bool invented = false;     ///< the data is random, which says too little of a layer's harm to search for that
};

struct Refined {
  std::vector<RefinementOutcome> outcomes;
  std::vector<LayerHarm> worst_layers;
  bool held_out = false;  ///< the reserved samples steered nothing
};

/// Improves the draft as far as the effort allows. `statistics` gains the values that equalising changes.
Refined refine(Draft& draft, StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor);

}  // namespace octile
