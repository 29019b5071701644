#pragma once

#include <memory>
#include <string>

#include "base/monitor.h"
#include "octile/options.h"

namespace octile {

/// What a result remembers of the files that its run read.
struct ResultSources {
  std::shared_ptr<RunFiles> files;
  std::string target_file;  ///< its content, for a saved plan; empty for a built-in target
};

/// Call it at the start of the run, while the target file is still the one that was read.
ResultSources sources_of(const Options& options, const Monitor& monitor);

}  // namespace octile
