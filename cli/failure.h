#pragma once

#include <string_view>

#include "octile/error.h"

namespace octile::cli {

/// Prints the process's first failure to standard error, and with `json` to standard output. Returns the exit code.
int report_failure(ErrorKind kind, std::string_view message, bool json);

}  // namespace octile::cli
