#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "api/job.h"
#include "calibrate/statistics.h"
#include "octile/statistics.h"

namespace octile {

struct StatisticsState {
  StatisticsData data;
  // Of the run that made them; files do not hold these.
  std::optional<std::size_t> available;
  std::vector<std::string> notes;
  std::shared_ptr<const RunFiles> files;
};

/// Lists which of the data's `chosen` samples a shard holds, so that a merge finds overlaps and gaps.
void mark_shard(StatisticsData& statistics, const std::string& source, std::size_t chosen, Shard shard);
void warn_of_missing_shards(const StatisticsData& statistics, Monitor& monitor);

/// Leaves the tensors that the user's model has, and adds those of them that preparing turned into constants.
void keep_table_tensors(const Job& job, std::span<const std::string> operators, StatisticsData& statistics);

}  // namespace octile
