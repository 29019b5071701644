#pragma once

#include <cstdint>
#include <filesystem>
#include <istream>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "data/arrays/npy.h"
#include "data/arrays/zip.h"
#include "octile/tensor.h"

namespace octile {

/// One array of a file. Values go straight into an aligned tensor with one read, so no page of the file stays behind.
class StoredArray {
 public:
  StoredArray(std::string name, ZipMember member);
  /// Values that have no header of their own.
  StoredArray(ZipMember member, NpyHeader form) : member_(std::move(member)), header_(std::move(form)) {}

  /// Empty in a .npy file.
  const std::string& name() const { return name_; }
  DataType type() const { return header_.type; }
  const Shape& shape() const { return header_.shape; }
  /// Whether rows are cheap only in rising order.
  bool sequential() const { return member_.entry().deflated; }

  Tensor read();
  /// One entry of the first axis, which it keeps.
  Tensor read_row(std::int64_t row);
  /// The memory that those two take.
  std::uint64_t bytes_to_read() const;
  std::uint64_t bytes_to_read_row() const;
  /// Goes on with checking an archive's checksum, past what was read. False once that is done.
  bool verify_more() { return member_.verify_more(); }

 private:
  Tensor read_values(Shape shape, std::uint64_t first);

  std::string name_;
  ZipMember member_;
  NpyHeader header_;
  std::size_t values_offset_ = 0;
  Tensor reordered_;  // all of a Fortran-ordered array, whose rows are scattered
};

/// A .npy or .npz file, told apart by content. For one thread at a time. Errors give the cause without the file's name.
class ArrayFile {
 public:
  explicit ArrayFile(const std::filesystem::path& path);
  explicit ArrayFile(std::unique_ptr<std::istream> stream);
  /// A raw file, which holds only values of this form.
  ArrayFile(const std::filesystem::path& path, NpyHeader form);
  ArrayFile(const ArrayFile&) = delete;
  ArrayFile& operator=(const ArrayFile&) = delete;
  ~ArrayFile() = default;

  std::vector<StoredArray>& arrays() { return arrays_; }
  /// Why each other array of an archive cannot be read, by its name.
  const std::map<std::string, std::string>& faults() const { return faults_; }

 private:
  SeekableBytes file_;
  std::vector<StoredArray> arrays_;
  std::map<std::string, std::string> faults_;
};

}  // namespace octile
