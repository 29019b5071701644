#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "base/monitor.h"
#include "calibrate/budget.h"
#include "octile/compare.h"

namespace octile {

struct ComparisonState {
  Graph quantized;
};

/// How many runs of the model on such a sample the search for harmful layers may cost. It goes by work and not by
/// time, so that the same inputs give the same answer.
std::size_t affordable_runs(const Graph& prepared, const Sample& sample, Effort effort);

/// Whether a quantized model's channels may have been rescaled.
enum class Equalised { no, possibly, likely };

/// Fills in the comparison's layers and clipping. `quantized` has float ends.
void study_layers(Graph prepared, Graph quantized, std::span<const Sample> samples, Effort effort, Equalised equalised,
                  const Resources& resources, Monitor& monitor, Comparison& comparison);

}  // namespace octile
