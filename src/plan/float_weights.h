#pragma once

// Large constants that nodes read as floats. The file can still hold them as codes, which a runtime turns back into
// floats as it loads.

#include <string>
#include <vector>

#include "plan/draft.h"

namespace octile {

/// With fewer weights than this, the scales and two more nodes outweigh what storing them in 8 bits saves.
inline constexpr std::size_t kLeastStoredWeights = 512;

/// Ends the reason of a float node that reads such codes.
inline constexpr std::string_view kStoredIn8Bits = "; its weights are stored in 8 bits";

/// Whether the tensor is that large, and has two axes or more that are longer than 1.
bool is_large_constant(const Tensor& tensor);

/// One for each large constant that would stay float, largest first, with the fewest bits that its role allows. The
/// smallest are left out while they hold too little of the model to matter.
std::vector<FloatWeight> find_float_weights(const Draft& draft, const Placement& placement, const Target& target);

/// The inputs through which nodes read the constant as floats.
std::vector<Use> float_readers(const Graph& graph, const Placement& placement, ValueId constant);

/// Symmetric, with its scales along the axis that leaves the least error.
Quantizer storage_quantizer(const Graph& graph, Use reader, int bits, const Target& target);

}  // namespace octile
