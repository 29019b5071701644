#pragma once

#include <cstdint>

#include "api/job.h"
#include "octile/quantize.h"
#include "plan/choices.h"

namespace octile {

bool is_weights_only(Mode mode);

/// The pipeline of the weight-only modes.
Result compress_weights(Job& job, const Data& data);

struct CompressionPreview {
  std::vector<Decision> decisions;  ///< before any layer is raised to 8 bits
  std::uint64_t memory = 0;         ///< bytes, without the final check
};

/// What `compress_weights` would do without data.
CompressionPreview preview_compression(const Job& job);

/// In dynamic mode, adds the recurrent cells to a finished plan.
void add_recurrent_cells(const Job& job, const Graph& equalised, Plan& plan);

/// The part of that which needs no weights.
void decide_recurrent_cells(const Job& job, const Graph& graph, std::vector<Decision>& decisions);

}  // namespace octile
