#pragma once

// The plan for all the memory that one call takes.

#include <cstdint>

#include "calibrate/budget.h"
#include "plan/draft.h"
#include "targets/target.h"

namespace octile {

/// What a call does that takes memory.
struct Holdings {
  std::uint64_t more = 0;          ///< bytes for statistics, decoding samples, rewritten weights or a second model
  bool checks = false;             ///< the float model and the result are loaded on the target's runtime
  std::uint64_t in_parts = 0;      ///< as `memory_for_parts`. If it is not 0, only the check holds the whole model
  bool runs_parts = false;         ///< samples go through those parts
  std::uint64_t widened = 0;       ///< as `widened_kernel_bytes`
  std::uint64_t plan = 0;          ///< the scales of blocks
  std::uint64_t checked_part = 0;  ///< as `weights_in_largest_part`, if the check goes in parts too
};

/// With more bytes of float32 weights than this, a model is not loaded whole where that can be avoided.
inline constexpr std::uint64_t kLargeModelBytes = 1'500'000'000;

/// The weights of convolutions that compute in float. A runtime turns their stored codes back into floats, beside the
/// codes.
std::uint64_t widened_kernel_bytes(const Draft& draft);

/// The constants that rewrites made, which are held beside those of the model as it came.
std::uint64_t rewritten_bytes(const Graph& prepared, const Graph& rewritten);

/// Of the phase that needs most. `of_model` are the needs of running the whole model.
MemoryNeeds needs_for(MemoryNeeds of_model, const Holdings& holdings, const RuntimeFacts& runtime);

/// Notices if the process passes --max-memory in spite of the plan.
class PeakWatch {
 public:
  PeakWatch();
  void warn_if_over(std::optional<std::uint64_t> limit, Monitor& monitor) const;

 private:
  std::uint64_t hosts_, earlier_peak_;
};

}  // namespace octile
