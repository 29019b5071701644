#pragma once

#include <filesystem>
#include <vector>

#include "base/monitor.h"

namespace octile {

/// The files that a data path stands for.
struct Listing {
  enum class Kind { images, arrays, stack };

  Kind kind = Kind::arrays;
  std::vector<std::filesystem::path> files;  ///< never empty; a folder's are sorted
};

/// Of a folder, a list file, a stack or one image.
Listing list_samples(const std::filesystem::path& path, Monitor& monitor);

}  // namespace octile
