#pragma once

#include "backends/backend.h"

namespace octile {

/// Whether the runtime's integer kernels overflow on this machine when weights use all 8 bits, as those of x86
/// processors without VNNI do. It runs a convolution and a matrix product on the largest codes.
bool saturates(const Backend& backend);

}  // namespace octile
