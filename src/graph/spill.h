#pragma once

#include "octile/tensor.h"

namespace octile {

/// The same tensor, mapped from a temporary file that goes when its last copy does. It then takes memory only while it
/// is read. A small tensor is given back as it is.
Tensor spilled(const Tensor& tensor);
/// The same, converted a slab at a time on the way.
Tensor spilled_as(const Tensor& tensor, DataType type);

}  // namespace octile
