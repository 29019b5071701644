#pragma once

#include <cstddef>
#include <cstdint>

namespace octile {

/// Protobuf's own limit on one message, less some room for the lengths around it.
inline constexpr std::uint64_t kMostMessageBytes = (std::uint64_t{1} << 31) - 1024;
/// In all blocks, once functions are inlined.
inline constexpr std::size_t kMostNodes = 2'000'000;
/// Bodies and function calls inside each other.
inline constexpr int kMostNesting = 64;
inline constexpr std::size_t kMostRank = 64;
/// Of all sparse tensors together, once they are dense.
inline constexpr std::uint64_t kMostDensifiedBytes = std::uint64_t{1} << 31;

/// A tensor of this size or more is mapped and streamed, not copied.
inline constexpr std::size_t kLargeTensorBytes = 4096;

}  // namespace octile
