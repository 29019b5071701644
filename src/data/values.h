#pragma once

#include <string>

#include "octile/tensor.h"

namespace octile {

/// The tensor in `type`, aligned; not a copy if it already is. Throws, naming `subject`, if a value is not finite or
/// if an integer type cannot hold one exactly.
Tensor checked_as(const Tensor& tensor, DataType type, const std::string& subject);

}  // namespace octile
