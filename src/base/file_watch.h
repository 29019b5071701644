#pragma once

// Mapped bytes follow their file, so whatever was computed from them holds only while the file is unchanged.

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/platform/file_system.h"

namespace octile {

/// A file as it was when it was opened.
class FileWatch {
 public:
  explicit FileWatch(const std::filesystem::path& path);

  /// Canonical.
  const std::filesystem::path& path() const { return path_; }
  /// Whether it was written, replaced or removed since, or a part of it could not be read.
  bool changed() const noexcept;
  /// `what` is such as "the model".
  void require_unchanged(std::string_view what) const;

  /// The user's file that `address` is mapped from. Null for the heap and for octile's own temporary files.
  static std::shared_ptr<FileWatch> behind(const void* address);

 private:
  friend class FileLoan;
  friend class MappedFile;

  static void add_mapping(std::span<const std::byte> bytes, std::shared_ptr<FileWatch> file);
  static void remove_mapping(std::span<const std::byte> bytes);
  static bool claim_lost_page(const void* address);

  std::filesystem::path path_;
  std::optional<platform::FileStamp> stamp_;
  bool is_temporary_ = false;
  std::atomic<bool> lost_pages_ = false;
  std::atomic<int> loans_ = 0;
};

/// Files of a model that a runtime maps by itself, at addresses that octile does not know. For as long as this lives,
/// the runtime too reads zeros from a file that was cut short.
class FileLoan {
 public:
  explicit FileLoan(std::vector<std::shared_ptr<FileWatch>> files);
  FileLoan(const FileLoan&) = delete;
  FileLoan& operator=(const FileLoan&) = delete;
  ~FileLoan();

  void require_unchanged() const;

 private:
  std::vector<std::shared_ptr<FileWatch>> files_;
};

}  // namespace octile
