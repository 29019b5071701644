#pragma once

#include <filesystem>
#include <memory>

#include "base/scratch.h"

namespace octile {

/// A folder that is filled beside its destination, and moved there whole. Without a commit, nothing is left.
class StagedFolder {
 public:
  /// Throws if the destination lies in `source` or around it, or holds anything that octile did not write.
  StagedFolder(const std::filesystem::path& destination, const std::filesystem::path& source);

  /// Where to write the file of that name. Its folder exists.
  std::filesystem::path place_for(const std::filesystem::path& name) const;
  void copy(const std::filesystem::path& from, const std::filesystem::path& name) const;
  /// As it is being filled.
  std::filesystem::path path() const { return scratch_->path() / "new"; }
  void commit();

 private:
  void require_replaceable() const;

  std::filesystem::path named_, destination_;
  std::unique_ptr<Scratch> scratch_;
};

}  // namespace octile
