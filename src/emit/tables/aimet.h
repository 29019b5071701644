#pragma once

// AIMET's encodings, which Qualcomm's offline converter takes beside the float model.

#include <nlohmann/json_fwd.hpp>
#include <string>

#include "emit/tables/table.h"
#include "graph/graph.h"

namespace octile {

/// Version 1.0.0, for the plan's activations and the layers' weights that `model` has under the same names.
std::string aimet_encodings(const Plan& plan, const Graph& model);

bool is_aimet(const nlohmann::json& document);
/// What the codes of each activation span, from versions 0.6.1 to 2. Throws, without naming the file, if it is damaged.
RangeTable aimet_ranges(const nlohmann::json& document);

}  // namespace octile
