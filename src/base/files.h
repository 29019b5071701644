#pragma once

#include <cstddef>
#include <filesystem>
#include <fstream>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace octile {

class FileWatch;
class Scratch;

/// A whole file, mapped read-only. If the file is cut short meanwhile, the lost part reads as zeros and `watch` tells.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }
  std::string_view text() const { return {reinterpret_cast<const char*>(bytes_.data()), bytes_.size()}; }
  const std::shared_ptr<FileWatch>& watch() const { return watch_; }

 private:
  std::shared_ptr<FileWatch> watch_;
  std::span<const std::byte> bytes_;
};

/// Writes beside `path` and replaces it on `commit`. Without a commit, nothing is left and nothing is changed.
/// A symbolic link is followed, and a replaced file keeps its permissions.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::span<const std::byte> bytes);
  void write(std::string_view content) { write(std::as_bytes(std::span(content))); }
  /// Ends the writing, so that a full disk shows before the first of several files is committed.
  void finish();
  void commit();

 private:
  [[noreturn]] void fail_to_write() const;

  std::filesystem::path path_;
  std::unique_ptr<Scratch> partial_;
  std::ofstream stream_;
};

/// Where writing to `path` leads: an absolute path with its links followed, even if the last names no file yet.
std::filesystem::path destination_of(const std::filesystem::path& path);
/// Whether writing to two such destinations would make one file, as with "a.onnx" and "A.onnx" on Windows and macOS.
bool lead_to_one_file(const std::filesystem::path& first, const std::filesystem::path& second);

void write_file(const std::filesystem::path& path, std::string_view content);

/// A private folder in the system's temporary place, removed with all that it holds.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const;

 private:
  std::unique_ptr<Scratch> scratch_;
};

}  // namespace octile
