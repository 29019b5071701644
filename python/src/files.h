#pragma once

#include <memory>

#include "octile/run_files.h"

namespace octile::python {

/// octile._core.files.RunFiles.
struct SharedFiles {
  std::shared_ptr<RunFiles> files = std::make_shared<RunFiles>();
};

}  // namespace octile::python
