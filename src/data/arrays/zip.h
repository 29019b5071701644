#pragma once

// As much of the zip format as .npz files use. A member is read in parts, so that a stack never has to fit in memory.

#include <cstdint>
#include <istream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "data/bytes.h"

namespace octile {

/// Checked reads at any offset of a stream.
class SeekableBytes {
 public:
  explicit SeekableBytes(std::unique_ptr<std::istream> stream);

  std::uint64_t size() const { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out);
  std::vector<std::byte> read(std::uint64_t offset, std::uint64_t count);

 private:
  std::unique_ptr<std::istream> stream_;
  std::uint64_t size_ = 0;
};

struct ZipEntry {
  std::string name;
  std::uint64_t offset = 0;  ///< of the contents
  std::uint64_t stored_size = 0;
  std::uint64_t size = 0;
  std::optional<std::uint32_t> checksum;  ///< none for a file that is not an archive
  bool deflated = false;
};

bool is_zip(Bytes start);
std::vector<ZipEntry> read_zip_directory(SeekableBytes& file);

/// An entry's contents. Throws when its last byte is read if the checksum is wrong. Going back in a deflated one starts
/// again from its beginning.
class ZipMember {
 public:
  ZipMember(SeekableBytes& file, ZipEntry entry);
  ZipMember(ZipMember&&) noexcept;
  ~ZipMember();

  const ZipEntry& entry() const { return entry_; }
  void read(std::uint64_t offset, std::span<std::byte> out);
  /// Reads a little of what the checksum has not yet seen. False once that is nothing.
  bool verify_more();

 private:
  class Inflater;
  void unpack(std::uint64_t offset, std::span<std::byte> out);
  void read_unverified(std::uint64_t count);

  SeekableBytes& file_;
  ZipEntry entry_;
  std::unique_ptr<Inflater> inflater_;
  std::uint64_t verified_ = 0;  // the checksum has seen this many bytes
  std::uint32_t checksum_ = 0;
};

}  // namespace octile
