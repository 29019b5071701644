#pragma once

#include <string>

#include "base/monitor.h"

namespace octile {

/// ONNX Runtime's name for the provider asked for, or empty for the CPU. A missing one gives a warning and the CPU.
std::string usable_provider(const std::string& asked, Monitor& monitor);

}  // namespace octile
