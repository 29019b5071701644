#pragma once

#include "octile/options.h"
#include "refine/recipe.h"
#include "targets/target.h"

namespace octile {

/// The one place that turns the mode, the effort and `without` into work. Throws for an option that the recipe would
/// not use.
Recipe recipe_for(const Options& options, const Target& target, bool has_data);

/// Throws if the mode fixes ranges and there is nothing to take them from.
void check_has_ranges(const Options& options, bool has_data);

}  // namespace octile
