#include "format/element.h"
#include "graph/convert.h"

namespace octile {
namespace {

void round_to_e4m3(std::span<const float> values, const Levels& levels, std::byte* codes) {
  for (const float value : values) *codes++ = static_cast<std::byte>(to_float8_e4m3(value / levels.scale));
}

void e4m3_round_trip(std::span<const float> values, const Levels& levels, std::span<float> out) {
  for (std::size_t i = 0; i < values.size(); ++i)
    out[i] = levels.scale * from_float8_e4m3(to_float8_e4m3(values[i] / levels.scale));
}

}  // namespace

std::vector<Element> fp8_elements() {
  return {{DataType::float8e4m3fn, -448, 448, 19, round_to_e4m3, e4m3_round_trip, {3, 0x1p-9F}}};
}

}  // namespace octile
