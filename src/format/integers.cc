#include <cmath>
#include <cstring>
#include <limits>

#include "format/element.h"
#include "kernels/quantize.h"

namespace octile {
namespace {

void round_to_bytes(std::span<const float> values, const Levels& levels, std::byte* codes) {
  round_to_codes(values, {reinterpret_cast<std::int8_t*>(codes), values.size()}, levels.scale, levels.zero_point,
                 levels.lowest, levels.highest);
}

/// Divides in double, since a float cannot tell the largest codes apart.
template <typename Code>
void round_to_wide(std::span<const float> values, const Levels& levels, std::byte* codes) {
  for (const float value : values) {
    const double nearest = std::nearbyint(static_cast<double>(value) / levels.scale) + levels.zero_point;
    const auto code = static_cast<Code>(std::fmin(std::fmax(nearest, levels.lowest), levels.highest));
    std::memcpy(codes, &code, sizeof code);
    codes += sizeof code;
  }
}

void integer_round_trip(std::span<const float> values, const Levels& levels, std::span<float> out) {
  fake_quantize(values, out, levels.scale, levels.zero_point, levels.lowest, levels.highest);
}

}  // namespace

std::vector<Element> integer_elements() {
  constexpr std::int32_t kMost = std::numeric_limits<std::int32_t>::max();
  return {{DataType::uint8, 0, 255, 13, round_to_bytes, integer_round_trip},
          {DataType::int8, -128, 127, 13, round_to_bytes, integer_round_trip},
          {DataType::uint4, 0, 15, 21, round_to_bytes, integer_round_trip},
          {DataType::int4, -8, 7, 21, round_to_bytes, integer_round_trip},
          {DataType::uint16, 0, 65535, 21, round_to_wide<std::uint16_t>, integer_round_trip},
          {DataType::int16, -32768, 32767, 21, round_to_wide<std::int16_t>, integer_round_trip},
          {DataType::int32, -kMost, kMost, 13, round_to_wide<std::int32_t>, integer_round_trip}};
}

}  // namespace octile
