#pragma once

#include "backends/backend.h"
#include "verify/laps.h"

namespace octile {

/// How many times as fast the challenger is. The two run in turns, and a clear case ends early.
double duel(const LoadedModel& holder, const LoadedModel& challenger, const Sample& sample, const Monitor& monitor,
            const Clocks& clocks = system_clocks());

}  // namespace octile
