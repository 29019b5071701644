#pragma once

#include "octile/plan_file.h"
#include "pipeline/job.h"

namespace octile {

/// The saved plan with its changes made. Throws for one that the target cannot honour or that has no effect.
Plan changed_plan(Job& job, const Graph& equalised, const SavedPlan& saved);

}  // namespace octile
