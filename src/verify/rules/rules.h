#pragma once

#include "graph/graph.h"
#include "octile/inspect.h"
#include "plan/read_back/read_back.h"
#include "targets/target.h"

namespace octile {

/// Holds any quantized model against a target's data. Linear; it reads the codes only of weights that could saturate.
RuleCheck check_rules(const Graph& quantized, const Target& target);
RuleCheck check_rules(const Graph& quantized, const Reading& reading, const Target& target);

}  // namespace octile
