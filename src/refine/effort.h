#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "refine/refine.h"

namespace octile {

/// How much work refining may do. It is counted in multiply-adds, never in seconds, so that every run gives one result.
struct Allowance {
  bool fits = false;              ///< in the memory allowed
  bool affordable = false;        ///< the work allowed covers one trial of each refinement
  std::vector<Sample> fit;        ///< shape the refinements
  std::vector<Sample> judge;      ///< decide which are kept
  bool held_out = false;          ///< the final check's samples are in neither
  std::size_t probe_runs = 0;     ///< of the simulator, in all
  std::size_t fewest_trials = 0;  ///< of the search for harm, even where `probe_runs` does not pay for them
  std::size_t gram_rows = 0;      ///< patches for each layer
  std::size_t gram_block = 0;     ///< columns
  std::uint64_t gram_bytes = 0;
};

Allowance allowance_for(const Graph& graph, const StatisticsData& statistics, const RefineSettings& settings);

}  // namespace octile
