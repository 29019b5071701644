// NVFP4: blocks of 16 E2M1 codes, each with an E4M3 scale, and one float factor for the whole weight.

#include <algorithm>
#include <cmath>

#include "format/element.h"
#include "format/standard.h"

namespace octile {
namespace {

/// The factor is a power of two, so scales can be fitted before it is known, and all keep their bits.
StoredScales store_in_e4m3(const Tensor& scales, bool /*e8m0*/) {
  const Element& e4m3 = element_of(DataType::float8e4m3fn);
  const std::span<const float> values = scales.values<float>();
  const float factor = std::exp2(std::ceil(std::log2(std::ranges::max(values) / static_cast<float>(e4m3.highest))));
  // TensorRT refuses a scale of zero.
  std::vector<float> positive(values.begin(), values.end());
  for (float& scale : positive) scale = std::max(scale, factor * e4m3.spacing.least_step);
  Tensor entries = Tensor::allocate(e4m3.type, scales.shape());
  e4m3.round(positive, {.scale = factor}, entries.writable_bytes().data());
  return {entries, factor};
}

}  // namespace

StandardFormat nvfp4_format() {
  return {Weights::nvfp4, DataType::float4e2m1, 16, {.fraction_bits = 3}, 8, store_in_e4m3};
}

}  // namespace octile
