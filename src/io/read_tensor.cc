#include "io/read_tensor.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <optional>

#include "base/fail.h"
#include "base/text.h"
#include "graph/convert.h"
#include "io/fields.h"
#include "io/limits.h"
#include "io/wire.h"

namespace octile {
namespace {

namespace tensor_field = field::tensor;

struct Header {
  std::string_view name;
  DataType type = DataType::undefined;
  Shape shape;
  bool external = false;
  std::optional<std::string_view> contiguous;  // the elements, where one field holds them as they lie in memory

  std::uint64_t bytes() const { return (element_count(shape) * static_cast<std::size_t>(bits_of(type)) + 7) / 8; }
};

Header header_of(std::string_view message) {
  Header header;
  std::string_view listed;
  int lists = 0;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == tensor_field::kDims) wire::append_integers(field, header.shape);
    if (field.number == tensor_field::kType) header.type = static_cast<DataType>(field.integer);
    if (field.number == tensor_field::kName) header.name = field.bytes;
    if (field.number == tensor_field::kLocation) header.external = field.integer == 1;
    if (field.number == tensor_field::kRaw && !field.bytes.empty()) header.contiguous = field.bytes;
    if (field.number == tensor_field::kFloats || field.number == tensor_field::kDoubles) {
      listed = field.bytes;
      ++lists;
    }
  }
  if (!header.contiguous && lists == 1) header.contiguous = listed;
  if (header.shape.size() > kMostRank) {
    fail_limit("the tensor '{}' has {} dimensions, and the limit is {}", header.name, header.shape.size(), kMostRank);
  }
  return header;
}

void require_size(const Header& header, std::uint64_t stored) {
  if (stored == header.bytes()) return;
  throw wire::Malformed(text("the {} tensor '{}' of shape {} needs {} bytes and has {}", name_of(header.type),
                             header.name, shape_text(header.shape), header.bytes(), stored));
}

Tensor copy_of(const Header& header, std::string_view bytes) {
  require_size(header, bytes.size());
  return Tensor::copy_of(header.type, header.shape, std::as_bytes(std::span(bytes)));
}

Tensor stored_in(const Storage& storage, const Header& header, std::string_view bytes) {
  if (bytes.size() < kLargeTensorBytes) return copy_of(header, bytes);
  require_size(header, bytes.size());
  const auto offset = static_cast<std::uint64_t>(bytes.data() - storage.bytes.data());
  auto origin = storage.file.empty() ? nullptr : std::make_shared<const FileSlice>(FileSlice{storage.file, offset});
  return {header.type, header.shape, bytes.data(), storage.owner, std::move(origin)};
}

/// The elements of the typed lists. Each integer there holds one element, or one byte of packed ones.
std::string listed_bytes(std::string_view message, DataType type) {
  const auto width = static_cast<std::size_t>(std::clamp(bits_of(type) / 8, 1, 8));
  std::string bytes;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == tensor_field::kFloats || field.number == tensor_field::kDoubles) bytes.append(field.bytes);
    if (field.number != tensor_field::kInt32s && field.number != tensor_field::kInt64s &&
        field.number != tensor_field::kUint64s)
      continue;
    for (std::string_view rest = field.bytes; !rest.empty();) {
      const std::uint64_t value = wire::take_varint(rest);
      bytes.append(reinterpret_cast<const char*>(&value), width);
    }
  }
  return bytes;
}

std::uint64_t number_in(const Header& header, std::string_view key, std::string_view digits) {
  std::uint64_t number = 0;
  const auto [end, failure] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (failure != std::errc() || end != digits.data() + digits.size()) {
    throw wire::Malformed(text("the tensor '{}' has the {} '{}'", header.name, key, digits));
  }
  return number;
}

Tensor external_tensor(ModelFiles& files, const Header& header, std::string_view message) {
  std::string_view location;
  std::uint64_t offset = 0;
  std::uint64_t length = 0;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number != tensor_field::kExternal) continue;
    const std::string_view key = wire::find(field.bytes, field::entry::kKey).bytes;
    const std::string_view value = wire::find(field.bytes, field::entry::kValue).bytes;
    if (key == "location") location = value;
    if (key == "offset") offset = number_in(header, key, value);
    if (key == "length") length = number_in(header, key, value);
  }
  if (length != 0) require_size(header, length);
  const Storage& storage = files.external(location);
  if (offset > storage.bytes.size() || header.bytes() > storage.bytes.size() - offset) {
    fail_input("'{}' is too short for the tensor '{}' of '{}': it has {} bytes, and {} are needed from offset {}. {}",
               location, header.name, files.label(), storage.bytes.size(), header.bytes(), offset,
               "Download or export both files again");
  }
  return stored_in(storage, header, storage.bytes.substr(offset, header.bytes()));
}

/// Where each of `count` sparse elements goes. Indices are flat, or one row of coordinates each.
std::vector<std::size_t> flat_places(const Tensor& indices, const Shape& shape, std::size_t count) {
  const Shape sizes = indices.shape().size() == 2 ? shape : Shape{static_cast<std::int64_t>(element_count(shape))};
  const std::vector<std::int64_t> coordinates = to_integers(indices);
  if (coordinates.size() != count * sizes.size()) throw wire::Malformed("a sparse tensor's indices do not fit it");
  std::vector<std::size_t> places(count);
  for (std::size_t i = 0; i < coordinates.size(); ++i) {
    const std::int64_t size = sizes[i % sizes.size()];
    if (coordinates[i] < 0 || coordinates[i] >= size) throw wire::Malformed("a sparse tensor's index is out of range");
    std::size_t& place = places[i / sizes.size()];
    place = place * static_cast<std::size_t>(size) + static_cast<std::size_t>(coordinates[i]);
  }
  return places;
}

}  // namespace

Tensor TensorReader::dense(std::string_view message) {
  const Header header = header_of(message);
  if (bits_of(header.type) == 0) {
    if (header.external) fail_input("the external tensor '{}' has a type that octile does not know", header.name);
    return {};
  }
  if (header.external) return external_tensor(files_, header, message);
  if (header.contiguous) return stored_in(files_.model(), header, *header.contiguous);
  return copy_of(header, listed_bytes(message, header.type));
}

Tensor TensorReader::sparse(std::string_view message) {
  Shape shape;
  for (const wire::Field& field : wire::Fields(message)) {
    if (field.number == field::sparse::kDims) wire::append_integers(field, shape);
  }
  const Tensor values = dense(wire::find(message, field::sparse::kValues).bytes);
  const auto width = static_cast<std::size_t>(bits_of(values.type()) / 8);
  if (width == 0) fail_input("'{}' has a sparse tensor of strings or packed numbers. Save it dense", files_.label());
  densified_bytes_ += element_count(shape) * width;
  if (densified_bytes_ > kMostDensifiedBytes) {
    fail_limit("the sparse tensors of '{}' would take over {} once dense. Save them dense, as external data",
               files_.label(), size_text(kMostDensifiedBytes));
  }
  Tensor result = Tensor::allocate(values.type(), shape);
  std::ranges::fill(result.writable_bytes(), std::byte{0});
  if (values.size() == 0) return result;
  const Tensor indices = dense(wire::find(message, field::sparse::kIndices).bytes);
  const std::vector<std::size_t> places = flat_places(indices, shape, values.size());
  for (std::size_t i = 0; i < places.size(); ++i) {
    std::memcpy(&result.writable_bytes()[places[i] * width], &values.bytes()[i * width], width);
  }
  return result;
}

}  // namespace octile
