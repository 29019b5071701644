// MXFP4: blocks of 32 E2M1 codes, each with a power of two as its scale.

#include <algorithm>
#include <bit>

#include "format/standard.h"

namespace octile {
namespace {

/// E8M0 is float32's exponent alone.
StoredScales store_exponents(const Tensor& scales, bool e8m0) {
  if (!e8m0) return {scales};
  Tensor entries = Tensor::allocate(DataType::float8e8m0, scales.shape());
  std::ranges::transform(scales.values<float>(), entries.writable_bytes().begin(), [](float scale) {
    return static_cast<std::byte>(std::bit_cast<std::uint32_t>(scale) >> kFloatFractionBits);
  });
  return {entries};
}

}  // namespace

StandardFormat mxfp4_format() {
  return {Weights::mxfp4, DataType::float4e2m1, 32, {.fraction_bits = 0}, 8, store_exponents};
}

}  // namespace octile
