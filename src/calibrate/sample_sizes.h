#pragma once

// The memory that a sample needs where shape inference cannot tell the sizes of all its activations.

#include <cstdint>
#include <functional>

#include "base/monitor.h"
#include "calibrate/budget.h"
#include "runtime/session.h"

namespace octile {

/// Whether some float activation's size would have to be guessed.
bool has_open_sizes(const Graph& shaped);

struct Purpose {
  /// What the whole job takes, given what the model does.
  std::function<std::uint64_t(const MemoryNeeds&)> total = &MemoryNeeds::least;
  /// False for a model that the job itself would load only in parts.
  bool may_load = true;
};

/// A guess can be wrong by far, so where the total comes near `allowed`, the sample is run once, frugally, and
/// measured. That run throws a limit error as soon as it takes more than `allowed`.
MemoryNeeds needs_on(const Graph& graph, const Sample& sample, const SessionSettings& session, std::uint64_t allowed,
                     Monitor& monitor, const Purpose& purpose = {});

}  // namespace octile
