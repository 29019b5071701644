#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/monitor.h"

namespace octile::judging {

struct ClassLabels {
  std::vector<std::string> files;  ///< empty if the classes follow the order of the data
  std::vector<int> classes;
};

/// What is known of the model's classes.
struct ClassSet {
  std::size_t count = 0;  ///< 0 if the model gives only labels
  std::span<const std::string> names;
};

/// From a table of files and classes, a plain list, a .npy file, or a folder with a folder for each class.
ClassLabels read_class_labels(const std::filesystem::path& path, const ClassSet& known, const Monitor& monitor);

}  // namespace octile::judging
