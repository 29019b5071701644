#pragma once

#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/compare.h"
#include "plan/read_back/read_back.h"
#include "verify/grader.h"

namespace octile {

/// `report` is that of the run that made the model, or null if the model was only compared.
std::string html_page(const Graph& quantized, const Reading& reading, const Comparison& comparison,
                      const Report* report, const std::vector<ChangedSample>& samples);

}  // namespace octile
