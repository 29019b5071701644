#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "base/hash.h"
#include "calibrate/ranges.h"
#include "calibrate/statistics_file.h"
#include "octile/error.h"

namespace octile {

/// Mends the checksum, so that damage gets past it, and uses whatever decodes. Returns whether it did.
inline bool exercise_statistics(std::string bytes) {
  if (bytes.size() >= sizeof(std::uint64_t)) {
    bytes.resize(bytes.size() - sizeof(std::uint64_t));
    const std::uint64_t checksum = hash_text(bytes);
    bytes.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  }
  StatisticsData data;
  try {
    data = decode_statistics(bytes, "fuzz.stats");
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return false;
  }
  const std::string encoded = encode_statistics(data);
  if (encode_statistics(decode_statistics(encoded, "again.stats")) != encoded) throw std::logic_error("no round trip");
  data.items.clear();
  merge_statistics(data, data, "twice.stats");
  for (const auto& [name, value] : data.values) {
    if (value.channels) value.channels->variances();
    if (!value.sketch.has_histogram()) continue;
    for (const Method method : {Method::percentile, Method::mse, Method::entropy, Method::cdf}) {
      const Range range = choose_range(value.sketch, method);
      if (!(range.low <= 0 && range.high >= 0)) throw std::logic_error("a range does not hold zero");
    }
  }
  return true;
}

}  // namespace octile
