#pragma once

#include <vector>

#include "octile/plan.h"
#include "octile/tensor.h"

namespace octile {

/// The nearest codes of a float32 constant under a per-tensor or per-channel quantizer, in the quantizer's type.
Tensor nearest_codes(const Tensor& constant, const Quantizer& quantizer);

/// The real values that such codes stand for.
std::vector<float> dequantized(const Tensor& codes, const Quantizer& quantizer);

}  // namespace octile
