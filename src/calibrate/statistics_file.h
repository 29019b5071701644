#pragma once

// Statistics as bytes. docs/ranges.md describes the format. `label` names the file in errors.

#include <string>
#include <string_view>

#include "calibrate/statistics.h"

namespace octile {

/// Equal statistics give equal bytes, on every platform.
std::string encode_statistics(const StatisticsData& statistics);

/// Refuses other files, damaged ones and newer versions.
StatisticsData decode_statistics(std::string_view bytes, const std::string& label);

/// Refuses, with `into` unchanged, statistics of another model or preprocessing, or that count an item again.
/// A default-constructed `into` takes any. Keeps the samples with the least hashes, as many as the longer list has.
void merge_statistics(StatisticsData& into, StatisticsData other, const std::string& label);

}  // namespace octile
