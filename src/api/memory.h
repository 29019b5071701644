#pragma once

// The plan for all the memory that one call takes.

#include <cstdint>

#include "calibrate/budget.h"
#include "targets/target.h"

namespace octile {

/// What a call does that takes memory.
struct Holdings {
  std::uint64_t more = 0;      ///< bytes for statistics, for decoding samples, or for a second model
  bool checks = false;         ///< the float model and the result are loaded on the target's runtime
  std::uint64_t in_parts = 0;  ///< as `memory_for_parts`. If it is not 0, only the check holds the whole model
  bool runs_parts = false;     ///< samples go through those parts
};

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
