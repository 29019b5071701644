#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

/// Puts the plan's target and its reasons into the model's metadata, so that they travel with the file.
void store_decisions(Graph& quantized, const Plan& plan);

struct StoredDecisions {
  std::string target;
  std::vector<Decision> decisions;  ///< with the node, precision, cause and reason
};

/// Empty for a model that octile did not make, or whose metadata is damaged.
StoredDecisions stored_decisions(const Graph& quantized);

/// As in Plan::wide_weights. Nothing for a model that does not record them.
std::optional<std::map<std::string, std::string>> stored_weight_reasons(const Graph& quantized);

}  // namespace octile
