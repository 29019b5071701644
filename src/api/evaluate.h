#pragma once

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/evaluate.h"
#include "runtime/session.h"

namespace octile {

/// As `evaluate`, for one result that is loaded already and gives the float model's outputs in their order. `floats`
/// takes the data as `options` preprocess it. Reads the data anew on each call, in a stage of its own.
ModelEvaluation evaluate_graph(const Graph& floats, const Runner& result, const Data& data, const Options& options,
                               Monitor& monitor);

/// Throws an input error if the metric has no value for the float model to drop from, as PSNR without labels has none.
void require_droppable(const ModelEvaluation& evaluation);

}  // namespace octile
