#pragma once

#include "feed/feeds.h"
#include "octile/options.h"
#include "refine/recipe.h"
#include "targets/target.h"

namespace octile {

/// The one place that turns the mode, the effort and `without` into work. Throws for an option that the recipe would
/// not use.
Recipe recipe_for(const Options& options, const Target& target, bool has_data);

/// Weights alone are fitted as well on prompts, unless a branch of the model runs only with a filled cache.
Steps steps_for(const Options& options, const Graph& model);

/// How many passages a decoder should write to be refined on, if there is no data.
std::size_t passages_to_write(const Options& options);

/// Throws if the mode fixes ranges and there is nothing to take them from.
void check_has_ranges(const Options& options, bool has_data);

}  // namespace octile
