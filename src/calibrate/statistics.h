#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "calibrate/channels.h"
#include "calibrate/sketch.h"
#include "octile/inputs.h"

namespace octile {

/// What calibration learnt about one value.
struct ValueStatistics {
  Sketch sketch;
  std::optional<ChannelSketch> channels;
  std::uint64_t calls = 0;  ///< how often it was computed
  double growth = 1;        ///< its size over what the sketch counted, where a rewrite made it from other values
};

struct KeptSample {
  std::uint64_t hash = 0;
  Sample sample;
};

/// The outcome of a calibration pass.
struct StatisticsData {
  std::string model;          ///< fingerprint of the user's model
  std::string preprocessing;  ///< see describe_preprocessing
  std::size_t samples = 0;    ///< as the user counts them
  std::size_t runs = 0;       ///< of the model, after rebatching
  std::map<std::string, ValueStatistics> values;
  std::vector<KeptSample> kept;  ///< the distinct feeds with the least hashes, ascending
  /// For each source, by its fingerprint, the ascending indices of the items counted. A checkpoint resumes from
  /// them, and a merge refuses to count one twice. Readers have the empty fingerprint and are not compared.
  std::map<std::string, std::vector<std::size_t>> items;
};

}  // namespace octile
