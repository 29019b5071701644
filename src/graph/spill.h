#pragma once

#include <functional>

#include "octile/tensor.h"

namespace octile {

/// The same tensor, mapped from a temporary file that goes when its last copy does. It then takes memory only while it
/// is read. A small tensor is given back as it is.
Tensor spilled(const Tensor& tensor);
/// The same, converted a slab at a time on the way.
Tensor spilled_as(const Tensor& tensor, DataType type);
/// A matrix of floats that goes to such a file as it is made. `rows` takes the first of a slab's rows and their count.
Tensor spilled_rows(const Shape& shape, const std::function<std::vector<float>(std::int64_t, std::int64_t)>& rows);

}  // namespace octile
