#pragma once

// Identity, permissions and locks of files. file_system_posix.cc and file_system_windows.cc each implement all of it.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <system_error>

namespace octile::platform {

struct FileIdentity {
  std::uint64_t device = 0, number = 0;
  bool operator==(const FileIdentity&) const = default;
};

struct FileStamp {
  FileIdentity identity;
  std::uint64_t size = 0;
  std::int64_t written = 0;  ///< a time that programs can set back
  std::int64_t changed = 0;  ///< one that they cannot, but which new permissions and links also move
  std::uint64_t permissions = 0, links = 0;
};

/// Follows symbolic links. Nothing if there is no such file. Safe in a signal handler.
std::optional<FileStamp> stamp_of(const std::filesystem::path& path) noexcept;

// std::filesystem's absolute and canonical. MinGW's follow no links, and misread a path that starts with two slashes.
std::filesystem::path full_path(const std::filesystem::path& path);
std::filesystem::path real_path(const std::filesystem::path& path, std::error_code& failure);

/// Gives `to` the permissions and owner of `from`, as far as that is allowed. Does nothing if `from` is no file.
void copy_permissions(const std::filesystem::path& from, const std::filesystem::path& to) noexcept;

/// Held until it is destroyed or the process ends, in whatever way.
using PathLock = std::shared_ptr<const void>;

/// Marks a file or folder as in use. Null if the file system has no locks.
PathLock lock_as_used(const std::filesystem::path& path);
/// Null unless `path` is this user's and nobody has marked it as in use.
PathLock lock_if_unused(const std::filesystem::path& path);

std::string host_name();

/// Reading a mapped page that its file has lost ends the process. After this call, such a page reads as zeros where
/// `is_ours` says so for its address; other faults go to the handler that was there before. Call it once.
void survive_lost_pages(bool (*is_ours)(const void* address));

}  // namespace octile::platform
