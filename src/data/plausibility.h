#pragma once

#include <optional>
#include <string>

#include "graph/graph.h"
#include "kernels/census.h"

namespace octile {

enum class PixelScale { near_one, up_to_255 };

/// What the model's first layer suggests for an image input. Nothing when in doubt.
std::optional<PixelScale> expected_scale(const Graph& model, const std::string& input);

/// A warning if `seen`, the extremes of all samples, are clearly of the other scale.
std::optional<std::string> scale_warning(const std::string& input, PixelScale expected, const Census& seen);

}  // namespace octile
