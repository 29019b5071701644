#pragma once

#include <string>

#include "base/monitor.h"
#include "runtime/providers.h"

namespace octile {

/// The first in the list of --provider that loads, or else the CPU. Warns of each that it passes over.
Provider usable_provider(const std::string& asked, Monitor& monitor);

}  // namespace octile
