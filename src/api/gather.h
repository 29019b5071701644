#pragma once

#include <optional>
#include <span>

#include "api/job.h"
#include "calibrate/pass.h"

namespace octile {

struct Gathered {
  StatisticsData statistics;
  std::optional<std::size_t> available;  ///< samples in the data
  bool synthetic = false;                ///< there was no data, so the one kept sample is random
  Provider provider;                     ///< that passes over the data run on
};

/// Statistics from `options.stats` if given, else from a pass over the data, which checkpoints and resumes as the
/// options say. With statistics and data, or with no requests, the data only supplies the kept samples. On the way it
/// fits the job into memory and checks its preparation.
Gathered gather(Job& job, const Data& data, std::span<const TapRequest> requests, KeepLimits keep,
                Holdings holdings = {});

}  // namespace octile
