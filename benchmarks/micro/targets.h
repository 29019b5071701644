#pragma once

#include <benchmark/benchmark.h>

#include "kernels/targets.h"
// targets.h of the kernels comes first.
#include <hwy/targets.h>

namespace octile {

inline std::vector<std::int64_t> every_target() {
  std::vector<std::int64_t> indices(hwy::SupportedAndGeneratedTargets().size());
  for (std::size_t i = 0; i < indices.size(); ++i) indices[i] = static_cast<std::int64_t>(i);
  return indices;
}

/// Makes the kernels use the instruction set that a benchmark's first argument picks from `every_target`.
inline void use_target(benchmark::State& state) {
  hwy::SetSupportedTargetsForTest(0);
  const std::int64_t target = hwy::SupportedAndGeneratedTargets()[static_cast<std::size_t>(state.range(0))];
  hwy::SetSupportedTargetsForTest(target);
  state.SetLabel(hwy::TargetName(target));
}

/// A counter that prints the time for each of `count` things in an iteration.
inline benchmark::Counter time_for_each(std::size_t count) {
  return {static_cast<double>(count), benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

}  // namespace octile
