// E2M1, the element of NVFP4 and MXFP4: a sign, and the index of one of eight magnitudes.

#include <cmath>

#include "format/element.h"
#include "graph/convert.h"

namespace octile {
namespace {

/// Rounds to nearest, ties to even, and saturates at 6.
unsigned to_float4_e2m1(float value) {
  const float size = std::abs(value);
  const auto from = [&](float middle) { return size >= middle ? 1U : 0U; };
  const auto above = [&](float middle) { return size > middle ? 1U : 0U; };
  return above(0.25F) + from(0.75F) + above(1.25F) + from(1.75F) + above(2.5F) + from(3.5F) + above(5) +
         (value < 0 ? 8 : 0);
}

void round_to_e2m1(std::span<const float> values, const Levels& levels, std::byte* codes) {
  for (const float value : values) *codes++ = static_cast<std::byte>(to_float4_e2m1(value / levels.scale));
}

void e2m1_round_trip(std::span<const float> values, const Levels& levels, std::span<float> out) {
  for (std::size_t i = 0; i < values.size(); ++i)
    out[i] = levels.scale * from_float4_e2m1(to_float4_e2m1(values[i] / levels.scale));
}

}  // namespace

std::vector<Element> fp4_elements() {
  return {{DataType::float4e2m1, -6, 6, 23, round_to_e2m1, e2m1_round_trip, {1, 0.5F}}};
}

}  // namespace octile
