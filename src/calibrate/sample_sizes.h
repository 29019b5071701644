#pragma once

// The sizes of a sample's activations where shape inference cannot tell them all.

#include <cstdint>

#include "plan/sizes.h"
#include "runtime/session.h"

namespace octile {

/// Whether some float activation's size would have to be guessed.
bool has_open_sizes(const Graph& shaped);

/// Runs the sample once, as frugally as the runtime can. Throws a limit error as soon as the process takes more than
/// `room` bytes beyond what it holds now.
Sizes measure_sizes(const Graph& shaped, const Sample& sample, SessionSettings settings, std::uint64_t room);

}  // namespace octile
