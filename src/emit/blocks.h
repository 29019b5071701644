#pragma once

// Weight-only layers with a scale for each block, and recurrent cells.

#include <cstdint>

#include "emit/writer.h"

namespace octile {

/// The opset that the plan's block-wise weights need on this target, or 0.
std::int64_t opset_for_blocks(const Plan& plan, const Target& target);

/// Writes the site and returns true if it is a block-wise or a recurrent cell's weight.
bool write_special_weights(Writer& writer, const Site& site);

}  // namespace octile
