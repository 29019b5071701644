#pragma once

// Files and folders that last only as long as a run, and the clearing of those that a killed run left.

#include <filesystem>
#include <memory>

#include "base/platform/file_system.h"

namespace octile {

/// An empty file or folder, removed on destruction. Its name carries a checksum, which proves that octile made it, and
/// it is locked for as long as it lives, which proves that its run is alive.
class Scratch {
 public:
  enum class Kind { partial_file, folder };

  /// Clears the litter in `place` first. Null, with the cause in errno, if nothing can be made there.
  static std::unique_ptr<Scratch> create(Kind kind, const std::filesystem::path& place);

  Scratch(std::filesystem::path path, platform::PathLock lock) : path_(std::move(path)), lock_(std::move(lock)) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch();

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  platform::PathLock lock_;
};

/// Whether the path's last part is the name of a scratch file or folder.
bool has_scratch_name(const std::filesystem::path& path);

/// Removes the scratch files and folders in `place` whose runs have ended.
void clear_litter(const std::filesystem::path& place);
/// The same in the system's temporary folder.
void clear_temporary_litter();

}  // namespace octile
