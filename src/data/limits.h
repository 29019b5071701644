#pragma once

// What data may hold. Each is far above real use, and is checked before anything of that size is allocated.

#include <cstddef>
#include <cstdint>

namespace octile {

inline constexpr std::uint64_t kMostArrayBytes = 4'000'000'000;  ///< of one input of one sample; a stack may be larger
inline constexpr std::size_t kMostArrayRank = 32;
inline constexpr std::size_t kMostArraysInFile = 4096;
inline constexpr std::uint64_t kMostImageFileBytes = 1'000'000'000;
inline constexpr std::int64_t kMostImagePixels = 250'000'000;
inline constexpr int kMostImageSide = 65'535;
/// Of an image file that is decoded row by row, about this much is resident at a time.
inline constexpr std::uint64_t kResidentFileBytes = 4'000'000;
inline constexpr int kMostJpegScans = 500;
inline constexpr std::size_t kMostFolderEntries = 20'000'000;
inline constexpr int kMostFolderDepth = 64;

}  // namespace octile
