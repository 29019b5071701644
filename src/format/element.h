#pragma once

// The types that codes can have. Each family of them is one file, with one line in element.cc.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/spacing.h"
#include "octile/tensor.h"

namespace octile {

/// A real value is scale * (code - zero point), with a code from `lowest` to `highest`.
struct Levels {
  float scale = 1;
  std::int32_t zero_point = 0, lowest = 0, highest = 0;
};

struct Element {
  DataType type;
  std::int32_t lowest, highest;
  std::int64_t least_opset;  ///< the first whose DequantizeLinear takes the type
  /// Writes the nearest codes. Those of fewer than 8 bits take a byte each.
  void (*round)(std::span<const float> values, const Levels& levels, std::byte* codes);
  /// Writes the real values that the nearest codes stand for.
  void (*round_trip)(std::span<const float> values, const Levels& levels, std::span<float> out);
  Spacing spacing = kWholeNumbers;

  bool is_integer() const { return spacing.fraction_bits == kFloatFractionBits; }
};

std::vector<Element> integer_elements();
std::vector<Element> fp8_elements();
std::vector<Element> fp4_elements();

/// Null for a type that octile writes no codes in.
const Element* find_element(DataType type);
/// Throws for such a type.
const Element& element_of(DataType type);

}  // namespace octile
