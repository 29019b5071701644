#pragma once

#include "plan/placement.h"

namespace octile {

/// Fills in the sites and groups that the placement's integer nodes need.
void add_sites(const Graph& graph, const Target& target, Placement& placement);

}  // namespace octile
