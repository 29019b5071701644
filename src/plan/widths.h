#pragma once

// How a model's multiply-adds divide among the widths that they are computed in.

#include <map>
#include <string>
#include <vector>

#include "octile/report.h"
#include "plan/placement.h"
#include "plan/sizes.h"

namespace octile {

/// By node id: its share of the multiply-adds of all layers. All are 0 if there are none.
std::vector<double> product_shares(const Graph& graph, const Sizes& sizes);

/// What sums of shares may be out by, from rounding.
inline constexpr double kShareSlack = 1e-9;

inline bool is_lifted(Precision precision) { return precision != Precision::int8 && precision != Precision::dynamic; }

/// The share of the multiply-adds in 16 bits or float.
double lifted_share(const Placement& placement, const std::vector<double>& shares);

/// The largest first. `shares` goes by the names of the plan's nodes.
std::vector<WidthShare> widths_of(const Plan& plan, const std::map<std::string, double>& shares);

}  // namespace octile
