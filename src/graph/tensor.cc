#include "octile/tensor.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <new>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"

namespace octile {
namespace {

struct TypeFacts {
  std::string_view name;
  int bits;
};

// Indexed by DataType.
constexpr std::array<TypeFacts, 27> kTypes = {{
    {"undefined", 0},      {"float32", 32},  {"uint8", 8},        {"int8", 8},           {"uint16", 16},
    {"int16", 16},         {"int32", 32},    {"int64", 64},       {"string", 0},         {"bool", 8},
    {"float16", 16},       {"float64", 64},  {"uint32", 32},      {"uint64", 64},        {"complex64", 64},
    {"complex128", 128},   {"bfloat16", 16}, {"float8e4m3fn", 8}, {"float8e4m3fnuz", 8}, {"float8e5m2", 8},
    {"float8e5m2fnuz", 8}, {"uint4", 4},     {"int4", 4},         {"float4e2m1", 4},     {"float8e8m0", 8},
    {"uint2", 2},          {"int2", 2},
}};

const TypeFacts& facts_of(DataType type) {
  const auto index = static_cast<std::size_t>(type);
  return kTypes[index < kTypes.size() ? index : 0];
}

std::size_t byte_count(DataType type, std::size_t elements) {
  return (elements * static_cast<std::size_t>(bits_of(type)) + 7) / 8;
}

}  // namespace

std::string_view name_of(DataType type) { return facts_of(type).name; }

int bits_of(DataType type) { return facts_of(type).bits; }

std::optional<DataType> data_type_named(std::string_view name) {
  const auto found = std::ranges::find(kTypes, name, &TypeFacts::name);
  if (found == kTypes.end()) return std::nullopt;
  return static_cast<DataType>(found - kTypes.begin());
}

std::size_t element_count(std::span<const std::int64_t> shape) {
  constexpr std::size_t kMost = std::numeric_limits<std::size_t>::max() / 256;  // leaves room to count its bits
  std::size_t count = 1;
  for (const std::int64_t size : shape) {
    if (size < 0 || (size > 0 && count > kMost / static_cast<std::size_t>(size))) {
      fail_input("{} is not a possible shape", shape_text(shape));
    }
    count *= static_cast<std::size_t>(size);
  }
  return count;
}

Tensor::Tensor(DataType type, Shape shape, const void* data, std::shared_ptr<const void> owner,
               std::shared_ptr<const FileSlice> origin)
    : type_(type),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      byte_count_(byte_count(type, size_)),
      data_(static_cast<const std::byte*>(data)),
      owner_(std::move(owner)),
      origin_(std::move(origin)) {}

Tensor Tensor::allocate(DataType type, Shape shape) {
  const std::size_t bytes = std::max<std::size_t>(byte_count(type, element_count(shape)), 1);
  const std::shared_ptr<std::byte[]> buffer(new std::byte[bytes]);
  platform::prefer_huge_pages({buffer.get(), bytes});
  return {type, std::move(shape), buffer.get(), buffer};
}

Tensor Tensor::copy_of(DataType type, Shape shape, std::span<const std::byte> bytes) {
  if (bytes.size() != byte_count(type, element_count(shape))) {
    fail_input("{} bytes do not make a {} tensor of shape {}", bytes.size(), name_of(type), shape_text(shape));
  }
  Tensor tensor = allocate(type, std::move(shape));
  // GCC 12 makes a memmove of this, but copies byte by byte for std::ranges::copy on a span.
  std::copy_n(bytes.data(), bytes.size(), tensor.writable_bytes().data());
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  if (element_count(shape) != size_) fail_internal("cannot reshape {} to {}", shape_text(shape_), shape_text(shape));
  return {type_, std::move(shape), data_, owner_, origin_};
}

Tensor Tensor::rows(std::int64_t first, std::int64_t count) const {
  if (shape_.empty() || first < 0 || count < 0 || first + count > shape_[0]) {
    fail_internal("a tensor of shape {} has no {} rows from {}", shape_text(shape_), count, first);
  }
  Shape shape = shape_;
  shape[0] = first;
  const std::size_t skipped = byte_count(type_, element_count(shape));
  shape[0] = count;
  auto origin =
      origin_ ? std::make_shared<const FileSlice>(FileSlice{origin_->file, origin_->offset + skipped}) : nullptr;
  return {type_, std::move(shape), data_ + skipped, owner_, std::move(origin)};
}

void Tensor::require(DataType type, std::size_t alignment) const {
  if (type != type_) fail_internal("a {} tensor was read as {}", name_of(type_), name_of(type));
  if (reinterpret_cast<std::uintptr_t>(data_) % alignment != 0) fail_internal("a tensor's buffer is not aligned");
}

}  // namespace octile
