#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "calibrate/pass.h"

namespace octile {

/// The statistics of one calibration pass, saved in mid-run. They are good only for the same model, data,
/// preprocessing and taps.
class Checkpoint {
 public:
  Checkpoint(std::filesystem::path path, const Graph& graph, const PeekedSource& source,
             std::span<const TapRequest> requests, const KeepLimits& keep);

  /// Whether the file exists, and holds what those taps gather.
  static bool has_taps(const std::filesystem::path& path, const Graph& graph, std::span<const TapRequest> requests,
                       const KeepLimits& keep);

  void save(const StatisticsData& statistics, Monitor& monitor) const;
  /// The saved statistics, or `fresh` if there are none. Throws if they are from another kind of run than `fresh`.
  StatisticsData restore(StatisticsData fresh, Monitor& monitor) const;

 private:
  std::filesystem::path path_;
  std::string data_, taps_;  // what identifies each
};

}  // namespace octile
