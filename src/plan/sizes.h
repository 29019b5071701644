#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// The typical number of elements of each value, by id.
using Sizes = std::vector<double>;

/// From fixed shapes, else from `measured`, else guessed from the node's inputs, with 1 for an open dimension.
Sizes estimate_sizes(const Graph& graph, const std::function<std::optional<double>(ValueId)>& measured = {});

/// The least that they can be: with 1 for each open dimension.
Sizes least_sizes(const Graph& graph);

/// Of all constants.
std::uint64_t weight_bytes(const Graph& graph);

/// Multiply-adds in one run.
double count_products(const Graph& graph, const Sizes& sizes);

}  // namespace octile
