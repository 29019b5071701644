#pragma once

// As much of the zip format as .npz files use. A member is read in parts, so that a stack never has to fit in memory.

#include <cstdint>
#include <istream>
#include <memory>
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
  std::uint32_t checksum = 0;
  bool deflated = false;
};

bool is_zip(Bytes start);
std::vector<ZipEntry> read_zip_directory(SeekableBytes& file);

/// An entry's contents. Going back in a deflated one starts again from its beginning.
class ZipMember {
 public:
  ZipMember(SeekableBytes& file, ZipEntry entry);
  ZipMember(ZipMember&&) noexcept;
  ~ZipMember();

  const ZipEntry& entry() const { return entry_; }
  void read(std::uint64_t offset, std::span<std::byte> out);

 private:
  class Inflater;
  SeekableBytes& file_;
  ZipEntry entry_;
  std::unique_ptr<Inflater> inflater_;
};

}  // namespace octile
