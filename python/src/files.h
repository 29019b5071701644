#pragma once

#include <functional>
#include <memory>
#include <string>

#include "octile/run_files.h"

namespace octile::python {

/// octile._core.files.RunFiles.
struct SharedFiles {
  std::shared_ptr<RunFiles> files = std::make_shared<RunFiles>();
  std::function<std::string()> encodings;  ///< of a table, which reads the model again to make them
};

}  // namespace octile::python
