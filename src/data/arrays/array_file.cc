#include "data/arrays/array_file.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/text.h"
#include "data/limits.h"

namespace octile {
namespace {

std::uint64_t bytes_in(DataType type, std::uint64_t values) {
  return values * static_cast<std::uint64_t>(bits_of(type) / 8);
}

}  // namespace

StoredArray::StoredArray(std::string name, ZipMember member) : name_(std::move(name)), member_(std::move(member)) {
  std::array<std::byte, kNpyPreambleBytes> preamble{};
  member_.read(0, preamble);
  values_offset_ = npy_header_size(preamble);
  std::vector<std::byte> header(values_offset_);
  member_.read(0, header);
  header_ = parse_npy_header(header);
  if (bytes_in(type(), element_count(shape())) > member_.entry().size - values_offset_) {
    fail_input("it is cut short: {} of {} values do not fit in it", shape_text(shape()), name_of(type()));
  }
  const std::uint64_t end = values_offset_ + bytes_in(type(), element_count(shape()));
  if (member_.entry().checksum || member_.entry().size - end < preamble.size()) return;
  member_.read(end, preamble);
  if (!is_npy(preamble)) return;
  fail_input(
      "it holds several arrays, appended by several calls of numpy.save. Save numpy.stack of them in one call, or each "
      "in a file of its own");
}

std::uint64_t StoredArray::bytes_to_read() const {
  return bytes_in(type(), element_count(shape())) * (header_.fortran_order ? 2 : 1);
}

std::uint64_t StoredArray::bytes_to_read_row() const {
  return header_.fortran_order ? bytes_to_read() : bytes_in(type(), element_count(std::span(shape()).subspan(1)));
}

Tensor StoredArray::read() {
  const Tensor stored = read_values(shape(), 0);
  return header_.fortran_order ? from_fortran_order(stored) : stored;
}

Tensor StoredArray::read_row(std::int64_t row) {
  if (header_.fortran_order) {
    if (!reordered_.defined()) reordered_ = read();
    return reordered_.rows(row, 1);
  }
  Shape one = shape();
  one.at(0) = 1;
  return read_values(one, static_cast<std::uint64_t>(row) * element_count(one));
}

Tensor StoredArray::read_values(Shape shape, std::uint64_t first) {
  if (const std::uint64_t size = bytes_in(type(), element_count(shape)); size > kMostArrayBytes) {
    fail_input("an array of {} is over the limit of {} for one sample. Save it as a stack in C order, or in parts",
               size_text(size), size_text(kMostArrayBytes));
  }
  Tensor tensor = Tensor::allocate(type(), std::move(shape));
  member_.read(values_offset_ + bytes_in(type(), first), tensor.writable_bytes());
  if (header_.big_endian) swap_byte_order(tensor);
  if (type() == DataType::boolean) {
    for (std::byte& flag : tensor.writable_bytes()) flag = std::min(flag, std::byte{1});
  }
  return tensor;
}

ArrayFile::ArrayFile(const std::filesystem::path& path)
    : ArrayFile(std::make_unique<std::ifstream>(path, std::ios::binary)) {}

ArrayFile::ArrayFile(std::unique_ptr<std::istream> stream) : file_(std::move(stream)) {
  if (file_.size() == 0) fail_input("it is empty");
  if (!is_zip(file_.read(0, 4))) {
    arrays_.emplace_back("", ZipMember(file_, {.stored_size = file_.size(), .size = file_.size()}));
    return;
  }
  constexpr std::string_view kEnding = ".npy";
  for (const ZipEntry& entry : read_zip_directory(file_)) {
    if (!entry.name.ends_with(kEnding)) continue;
    const std::string name = entry.name.substr(0, entry.name.size() - kEnding.size());
    try {
      arrays_.emplace_back(name, ZipMember(file_, entry));
    } catch (const Error& error) {
      faults_[name] = error.what();
    }
  }
  if (arrays_.empty() && !faults_.empty()) fail_input("{}", faults_.begin()->second);
  if (arrays_.empty()) fail_input("it is a zip archive without arrays. Unpack it, or write it with numpy.savez");
}

ArrayFile::ArrayFile(const std::filesystem::path& path, NpyHeader form)
    : file_(std::make_unique<std::ifstream>(path, std::ios::binary)) {
  arrays_.emplace_back(ZipMember(file_, {.stored_size = file_.size(), .size = file_.size()}), std::move(form));
}

}  // namespace octile
