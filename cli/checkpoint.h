#pragma once

#include <filesystem>

#include "octile/inputs.h"
#include "octile/options.h"

namespace octile::cli {

/// The checkpoint of a command that calibrates and then saves a file.
class Checkpoint {
 public:
  /// Sets `options.checkpoint` to OUTPUT.checkpoint, unless the user named one.
  Checkpoint(Options& options, const Data& data, const std::filesystem::path& output);

  /// Call it once the output is saved. A file that the user named and this run never used is left alone.
  void remove() const;

 private:
  std::filesystem::path path_;
  bool is_ours_ = false;
  std::filesystem::file_time_type written_before_;
};

}  // namespace octile::cli
