#include "data/arrays/zip.h"

#include <zlib.h>

#include <algorithm>

#include "data/limits.h"

namespace octile {
namespace {

constexpr std::uint64_t kInZip64 = 0xffffffff;
constexpr std::uint64_t kEndBytes = 22, kLocatorBytes = 20, kMostCommentBytes = 0xffff;
constexpr std::uint64_t kMostDirectoryBytes = kMostArraysInFile * 1024;
constexpr std::uint64_t kMostDeflateRatio = 1033;
constexpr std::uint64_t kChunkBytes = 1 << 18;
/// Threads ask for rows a little out of order. A gap this small is read at once, so that no row is read twice.
constexpr std::uint64_t kMostGapBytes = 1 << 24;

[[noreturn]] void fail_damaged() { fail_input("it is cut short or damaged"); }

struct Directory {
  std::uint64_t entries = 0, size = 0, offset = 0;
};

Directory find_directory(SeekableBytes& file) {
  // Without a comment, which is usual, the first short read finds the end record.
  for (const std::uint64_t comment : {std::uint64_t{0}, kMostCommentBytes}) {
    const std::uint64_t count = std::min(file.size(), kLocatorBytes + kEndBytes + comment);
    const std::vector<std::byte> tail = file.read(file.size() - count, count);
    const std::size_t end = as_text(tail).rfind("PK\x05\x06", count - kEndBytes);
    if (end == std::string_view::npos) continue;
    if (end >= kLocatorBytes && as_text(tail).substr(end - kLocatorBytes).starts_with("PK\x06\x07")) {
      const std::vector<std::byte> wide = file.read(number_at(tail, end - kLocatorBytes + 8, 8), 56);
      return {number_at(wide, 32, 8), number_at(wide, 40, 8), number_at(wide, 48, 8)};
    }
    return {number_at(tail, end + 10, 2), number_at(tail, end + 12, 4), number_at(tail, end + 16, 4)};
  }
  fail_damaged();
}

void apply_zip64(Bytes extras, ZipEntry& entry) {
  for (std::uint64_t at = 0; holds(extras, at, 4); at += 4 + number_at(extras, at + 2, 2)) {
    if (number_at(extras, at, 2) != 1) continue;
    std::uint64_t field = at + 4;
    for (std::uint64_t* number : {&entry.size, &entry.stored_size, &entry.offset}) {
      if (*number != kInZip64) continue;
      *number = number_at(extras, field, 8);
      field += 8;
    }
    return;
  }
}

/// Takes one record off the front of `records`.
ZipEntry next_entry(SeekableBytes& file, Bytes& records) {
  if (!as_text(records).starts_with("PK\x01\x02")) fail_damaged();
  if ((number_at(records, 8, 2) & 1) != 0) fail_input("it is encrypted");
  const std::uint64_t method = number_at(records, 10, 2);
  if (method != 0 && method != Z_DEFLATED) fail_input("its compression is not NumPy's. Write it with numpy.savez");
  const std::uint64_t name_size = number_at(records, 28, 2), extra_size = number_at(records, 30, 2);
  ZipEntry entry{.name = std::string(as_text(part_of(records, 46, name_size))),
                 .offset = number_at(records, 42, 4),
                 .stored_size = number_at(records, 20, 4),
                 .size = number_at(records, 24, 4),
                 .checksum = static_cast<std::uint32_t>(number_at(records, 16, 4)),
                 .deflated = method != 0};
  apply_zip64(part_of(records, 46 + name_size, extra_size), entry);
  records = records.subspan(part_of(records, 0, 46 + name_size + extra_size + number_at(records, 32, 2)).size());

  const std::vector<std::byte> local = file.read(entry.offset, 30);
  if (!is_zip(local)) fail_damaged();
  entry.offset += 30 + number_at(local, 26, 2) + number_at(local, 28, 2);
  if (entry.offset > file.size() || entry.stored_size > file.size() - entry.offset) fail_damaged();
  if (entry.deflated ? entry.size / kMostDeflateRatio > entry.stored_size : entry.size != entry.stored_size) {
    fail_damaged();
  }
  return entry;
}

}  // namespace

SeekableBytes::SeekableBytes(std::unique_ptr<std::istream> stream) : stream_(std::move(stream)) {
  const std::streamoff end = stream_->seekg(0, std::ios::end).tellg();
  if (end < 0) fail_input("it cannot be opened");
  size_ = static_cast<std::uint64_t>(end);
}

void SeekableBytes::read(std::uint64_t offset, std::span<std::byte> out) {
  if (offset > size_ || out.size() > size_ - offset) fail_damaged();
  stream_->seekg(static_cast<std::streamoff>(offset));
  if (!stream_->read(reinterpret_cast<char*>(out.data()), static_cast<std::streamsize>(out.size()))) fail_damaged();
}

std::vector<std::byte> SeekableBytes::read(std::uint64_t offset, std::uint64_t count) {
  if (count > size_) fail_damaged();
  std::vector<std::byte> bytes(count);
  read(offset, bytes);
  return bytes;
}

bool is_zip(Bytes start) {
  return as_text(start).starts_with("PK\x03\x04") || as_text(start).starts_with("PK\x05\x06");
}

std::vector<ZipEntry> read_zip_directory(SeekableBytes& file) {
  const Directory directory = find_directory(file);
  if (directory.entries > kMostArraysInFile || directory.size > kMostDirectoryBytes) {
    fail_input("it holds more than {} arrays. Stack the samples of each input into one array", kMostArraysInFile);
  }
  const std::vector<std::byte> bytes = file.read(directory.offset, directory.size);
  Bytes records = bytes;
  std::vector<ZipEntry> entries;
  while (entries.size() < directory.entries) entries.push_back(next_entry(file, records));
  return entries;
}

class ZipMember::Inflater {
 public:
  Inflater() {
    if (inflateInit2(&stream_, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  }
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;
  ~Inflater() { inflateEnd(&stream_); }

  std::uint64_t position() const { return position_; }

  void read(SeekableBytes& file, const ZipEntry& entry, std::span<std::byte> out) {
    while (!out.empty()) {
      if (stream_.avail_in == 0) refill(file, entry);
      const auto wanted = static_cast<uInt>(std::min<std::size_t>(out.size(), 1U << 30));
      stream_.next_out = reinterpret_cast<Bytef*>(out.data());
      stream_.avail_out = wanted;
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status != Z_OK && (status != Z_STREAM_END || stream_.avail_out > 0)) fail_damaged();
      const uInt produced = wanted - stream_.avail_out;
      position_ += produced;
      out = out.subspan(produced);
    }
  }

 private:
  void refill(SeekableBytes& file, const ZipEntry& entry) {
    input_.resize(std::min<std::uint64_t>(entry.stored_size - consumed_, 1U << 16));
    file.read(entry.offset + consumed_, input_);
    consumed_ += input_.size();
    stream_.next_in = reinterpret_cast<Bytef*>(input_.data());
    stream_.avail_in = static_cast<uInt>(input_.size());
  }

  z_stream stream_{};
  std::vector<std::byte> input_;
  std::uint64_t consumed_ = 0, position_ = 0;
};

ZipMember::ZipMember(SeekableBytes& file, ZipEntry entry) : file_(file), entry_(std::move(entry)) {}
ZipMember::ZipMember(ZipMember&&) noexcept = default;
ZipMember::~ZipMember() = default;

void ZipMember::read(std::uint64_t offset, std::span<std::byte> out) {
  if (offset > entry_.size || out.size() > entry_.size - offset) fail_damaged();
  if (!entry_.checksum) return unpack(offset, out);
  while (offset > verified_ && (entry_.deflated || offset - verified_ <= kMostGapBytes)) {
    read_unverified(offset - verified_);
  }
  unpack(offset, out);
  if (offset > verified_ || offset + out.size() <= verified_) return;
  const Bytes fresh = out.subspan(verified_ - offset);
  checksum_ =
      static_cast<std::uint32_t>(crc32_z(checksum_, reinterpret_cast<const Bytef*>(fresh.data()), fresh.size()));
  verified_ += fresh.size();
  if (verified_ == entry_.size && checksum_ != entry_.checksum) {
    fail_input("it is damaged: the checksum (CRC) of '{}' is wrong. Write or copy it again", entry_.name);
  }
}

bool ZipMember::verify_more() {
  if (!entry_.checksum || verified_ == entry_.size) return false;
  read_unverified(entry_.size - verified_);
  return true;
}

void ZipMember::read_unverified(std::uint64_t count) {
  std::vector<std::byte> chunk(std::min(count, kChunkBytes));
  read(verified_, chunk);
}

void ZipMember::unpack(std::uint64_t offset, std::span<std::byte> out) {
  if (!entry_.deflated) {
    file_.read(entry_.offset + offset, out);
    return;
  }
  if (!inflater_ || inflater_->position() > offset) inflater_ = std::make_unique<Inflater>();
  std::vector<std::byte> skipped;
  while (inflater_->position() < offset) {
    skipped.resize(std::min<std::uint64_t>(offset - inflater_->position(), kChunkBytes));
    inflater_->read(file_, entry_, skipped);
  }
  inflater_->read(file_, entry_, out);
}

}  // namespace octile
