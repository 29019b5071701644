#pragma once

#include <cstdint>

namespace octile {

/// SplitMix64's output for a state: unrelated bits for neighbouring inputs, the same on every platform.
constexpr std::uint64_t scramble(std::uint64_t state) {
  state += 0x9e3779b97f4a7c15;
  state = (state ^ (state >> 30)) * 0xbf58476d1ce4e5b9;
  state = (state ^ (state >> 27)) * 0x94d049bb133111eb;
  return state ^ (state >> 31);
}

}  // namespace octile
