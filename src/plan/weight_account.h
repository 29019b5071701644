#pragma once

#include <vector>

#include "graph/graph.h"
#include "octile/plan.h"
#include "octile/report.h"
#include "octile/weights.h"

namespace octile {

/// Where the bytes of a model's constants go, from any tool's model: most bytes first.
std::vector<WeightGroup> account_for_weights(const Graph& quantized);

LayerCounts count_layers(std::span<const Decision> decisions);

/// The share of the large constants' numbers that take more than 8 bits.
double wide_share(const std::vector<WeightGroup>& account);

}  // namespace octile
