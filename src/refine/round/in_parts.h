#pragma once

#include <cstdint>

#include "refine/recipe.h"

namespace octile {

/// The bytes that rounding takes for the largest weight and the largest part, besides the part's activations. 0 unless
/// the recipe walks in parts.
std::uint64_t memory_for_parts(const Draft& draft, const Recipe& recipe);

}  // namespace octile
