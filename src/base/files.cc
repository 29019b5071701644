#include "base/files.h"

#include <cerrno>
#include <cstring>
#include <random>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {
namespace {

std::string unique_word() {
  std::random_device random;
  return text("{:08x}{:08x}", random(), random());
}

}  // namespace

MappedFile::MappedFile(const std::filesystem::path& path) : bytes_(platform::map_file(path)) {}

MappedFile::~MappedFile() { platform::unmap_file(bytes_); }

AtomicFile::AtomicFile(std::filesystem::path path)
    : path_(std::move(path)),
      partial_(path_.parent_path() / (".octile-" + unique_word() + ".partial")),
      stream_(partial_, std::ios::binary) {
  if (!stream_) fail_to_write();
}

AtomicFile::~AtomicFile() {
  stream_.close();
  std::error_code ignored;
  std::filesystem::remove(partial_, ignored);
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  if (!stream_.write(reinterpret_cast<const char*>(bytes.data()), static_cast<std::streamsize>(bytes.size()))) {
    fail_to_write();
  }
}

void AtomicFile::finish() {
  if (stream_.is_open()) stream_.close();
  if (!stream_) fail_to_write();
}

void AtomicFile::commit() {
  finish();
  platform::replace_file(partial_, path_);
}

void AtomicFile::fail_to_write() const {
  const int cause = errno;
  if (cause == ENOSPC || cause == EFBIG) {
    fail_limit("cannot write '{}': {}. Free some space or choose another place", utf8(path_), std::strerror(cause));
  }
  fail_input("cannot write '{}': {}. Choose a folder that exists and is writable", utf8(path_), std::strerror(cause));
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.write(content);
  file.commit();
}

TemporaryFolder::TemporaryFolder() {
  std::error_code failure;
  path_ = std::filesystem::temp_directory_path(failure) / ("octile-" + unique_word());
  if (failure || !std::filesystem::create_directory(path_, failure)) {
    fail_input("cannot make a temporary folder: {}. Point TMPDIR at a writable place", failure.message());
  }
  std::filesystem::permissions(path_, std::filesystem::perms::owner_all, failure);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace octile
