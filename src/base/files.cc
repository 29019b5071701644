#include "base/files.h"

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "base/fail.h"
#include "base/file_watch.h"
#include "base/platform/file_system.h"
#include "base/platform/system.h"
#include "base/scratch.h"
#include "base/text.h"

namespace octile {

MappedFile::MappedFile(const std::filesystem::path& path)
    : watch_(std::make_shared<FileWatch>(path)), bytes_(platform::map_file(path)) {
  FileWatch::add_mapping(bytes_, watch_);
}

MappedFile::~MappedFile() {
  FileWatch::remove_mapping(bytes_);
  platform::unmap_file(bytes_);
}

std::filesystem::path destination_of(const std::filesystem::path& path) {
  constexpr int kMostLinks = 40;
  std::error_code failure;
  std::filesystem::path place = platform::full_path(path);
  for (int links = 0; std::filesystem::is_symlink(place, failure); ++links) {
    if (links == kMostLinks) fail_input("cannot write '{}': its links form a loop. Name another file", utf8(path));
    place = place.parent_path() / std::filesystem::read_symlink(place, failure);
  }
  const std::filesystem::path folder = platform::real_path(place.parent_path(), failure);
  return failure ? place : folder / place.filename();
}

bool lead_to_one_file(const std::filesystem::path& first, const std::filesystem::path& second) {
  if (first == second) return true;
  if (first.parent_path() != second.parent_path()) return false;
  const std::string one = lower_case(utf8(first.filename())), other = lower_case(utf8(second.filename()));
  const auto is_ascii = [](unsigned char letter) { return letter < 0x80; };
  if (one != other && std::ranges::all_of(one + other, is_ascii)) return false;
  // Which spellings count as one is each file system's own affair, so it is asked.
  const std::unique_ptr<Scratch> trial = Scratch::create(Scratch::Kind::folder, first.parent_path());
  return trial && std::ofstream(trial->path() / first.filename()) &&
         platform::stamp_of(trial->path() / second.filename());
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  const std::filesystem::path destination = destination_of(path_);
  partial_ = Scratch::create(Scratch::Kind::partial_file, destination.parent_path());
  if (partial_) stream_.open(partial_->path(), std::ios::binary);
  if (!stream_.is_open()) fail_to_write();
  platform::copy_permissions(destination, partial_->path());
}

AtomicFile::~AtomicFile() = default;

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
  platform::replace_file(partial_->path(), destination_of(path_));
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
  const std::filesystem::path place = std::filesystem::temp_directory_path(failure);
  if (!failure) scratch_ = Scratch::create(Scratch::Kind::folder, place);
  if (!scratch_) {
    fail_input("cannot make a temporary folder: {}. Point TMPDIR at a writable place",
               failure ? failure.message() : std::strerror(errno));
  }
}

TemporaryFolder::~TemporaryFolder() = default;

const std::filesystem::path& TemporaryFolder::path() const { return scratch_->path(); }

}  // namespace octile
