#pragma once

// Statistics as bytes. docs/formats.md describes the format. `label` names the file in errors.

#include <span>
#include <string>
#include <string_view>

#include "calibrate/keeper.h"
#include "calibrate/statistics.h"

namespace octile {

/// The inputs that a statistics file keeps, for checking a model that is quantized from it.
inline constexpr KeepLimits kStoredSamples{.most = 8, .fewest = 1, .bytes = 8'000'000};

/// Equal statistics give equal bytes, on every platform.
/// `marks` are written as further sources with no items, which is how a checkpoint says what it is good for.
std::string encode_statistics(const StatisticsData& statistics, std::span<const std::string> marks = {});

/// Refuses other files, damaged ones and newer versions.
StatisticsData decode_statistics(std::string_view bytes, const std::string& label);

/// Refuses, with `into` unchanged, statistics of another model or preprocessing, or that count an item again.
/// A default-constructed `into` takes any. Keeps the samples with the least hashes: as many as the longer list has, or
/// as fit in `room` if that is more.
void merge_statistics(StatisticsData& into, StatisticsData other, const std::string& label,
                      KeepLimits room = {.most = 0});

}  // namespace octile
