#pragma once

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/inputs.h"

namespace octile {

/// Warns if a float image input seems to get pixels up to 255 where the model wants values near 1, or the reverse.
/// It judges by the model's first layer, and stays quiet when in doubt or when the sample does not match the model.
void warn_if_wrongly_scaled(const Graph& original, const Sample& sample, Monitor& monitor);

}  // namespace octile
