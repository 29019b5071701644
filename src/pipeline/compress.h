#pragma once

#include "octile/quantize.h"
#include "pipeline/job.h"

namespace octile {

/// The pipeline of the weight-only modes.
Result compress_weights(Job& job, const Data& data);

/// In dynamic mode, adds the recurrent cells to a finished plan.
void add_recurrent_cells(const Job& job, const Graph& equalised, Plan& plan);

}  // namespace octile
