#pragma once

#include "graph/graph.h"

namespace octile {

/// Replaces each operator that lies between 8-bit quantizers by its integer form, such as QLinearConv, under the same
/// name. What has no such form keeps its quantizers. Inputs, outputs and metadata stay as they are.
Graph to_qoperator(Graph qdq);

}  // namespace octile
