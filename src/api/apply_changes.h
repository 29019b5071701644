#pragma once

#include "api/job.h"
#include "octile/plan_file.h"
#include "plan/choices.h"

namespace octile {

/// The saved plan with its changes made, for `graph`, which is equalised to suit it. Throws for a change that the
/// target cannot honour or that has no effect.
Plan plan_and_equalise(Job& job, const SavedPlan& saved, const Goal& goal, Graph& graph);

}  // namespace octile
