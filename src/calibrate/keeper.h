#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <mutex>
#include <span>
#include <vector>

#include "calibrate/statistics.h"

namespace octile {

struct KeepLimits {
  std::size_t most = 4;
  std::size_t fewest = 1;  ///< kept even if they pass `bytes`
  std::uint64_t bytes = 32'000'000;
};

std::vector<Sample> feeds_of(std::span<const KeptSample> kept);

/// Keeps the samples with the least hashes, which are the same in whatever order they come. Thread-safe.
class Keeper {
 public:
  Keeper(KeepLimits limits, std::vector<KeptSample>& kept) : limits_(limits), kept_(kept) {}

  void offer(const Sample& sample);

 private:
  KeepLimits limits_;
  std::vector<KeptSample>& kept_;
  std::uint64_t least_dropped_ = std::numeric_limits<std::uint64_t>::max();
  std::mutex mutex_;
};

}  // namespace octile
