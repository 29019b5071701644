#pragma once

namespace octile {

inline constexpr int kFloatFractionBits = 23;

/// Which numbers a type holds: those with so many bits after their leading one, and none closer than `least_step`.
struct Spacing {
  int fraction_bits = kFloatFractionBits;
  float least_step = 0;
};

inline constexpr Spacing kWholeNumbers{kFloatFractionBits, 1}, kFloat16Numbers{10, 0x1p-24F};

}  // namespace octile
