#pragma once

// Reading and making tensors of any numeric type, at any alignment.

#include <cstdint>
#include <span>
#include <vector>

#include "octile/tensor.h"

namespace octile {

/// float16, bfloat16, float32 or float64.
bool is_float(DataType type);

/// A copy as float32. A mapped tensor's pages are released afterwards, so that weights are held once.
std::vector<float> to_floats(const Tensor& tensor);
std::vector<std::int64_t> to_integers(const Tensor& tensor);
/// The tensor itself if it has that type and is aligned; otherwise a converted copy.
Tensor converted(const Tensor& tensor, DataType type);
/// Packs integer codes into any integer type, 4- and 2-bit ones included.
Tensor from_integers(DataType type, Shape shape, std::span<const std::int32_t> values);

Tensor zeros(DataType type, Shape shape);

/// Drops a mapped tensor's pages from memory. Does nothing to others.
void release_mapped(const Tensor& tensor);

/// Of the low four bits.
float from_float4_e2m1(unsigned bits);
float from_float8_e4m3(std::uint8_t bits);
/// Rounds to nearest, ties to even, and saturates at 448.
std::uint8_t to_float8_e4m3(float value);

}  // namespace octile
