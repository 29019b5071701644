#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "octile/export.h"

namespace octile {

/// The values are ONNX's.
enum class DataType : std::int32_t {
  undefined = 0,
  float32 = 1,
  uint8 = 2,
  int8 = 3,
  uint16 = 4,
  int16 = 5,
  int32 = 6,
  int64 = 7,
  string = 8,
  boolean = 9,
  float16 = 10,
  float64 = 11,
  uint32 = 12,
  uint64 = 13,
  complex64 = 14,
  complex128 = 15,
  bfloat16 = 16,
  float8e4m3fn = 17,
  float8e4m3fnuz = 18,
  float8e5m2 = 19,
  float8e5m2fnuz = 20,
  uint4 = 21,
  int4 = 22,
  float4e2m1 = 23,
  float8e8m0 = 24,
  uint2 = 25,
  int2 = 26,
};

/// NumPy's name for the type where it has one, such as "float32" or "bool".
OCTILE_API std::string_view name_of(DataType type);
OCTILE_API std::optional<DataType> data_type_named(std::string_view name);
/// 0 for types of no fixed size.
OCTILE_API int bits_of(DataType type);

template <typename T>
inline constexpr DataType kDataTypeOf = DataType::undefined;
template <>
inline constexpr DataType kDataTypeOf<float> = DataType::float32;
template <>
inline constexpr DataType kDataTypeOf<double> = DataType::float64;
template <>
inline constexpr DataType kDataTypeOf<bool> = DataType::boolean;
template <>
inline constexpr DataType kDataTypeOf<std::uint8_t> = DataType::uint8;
template <>
inline constexpr DataType kDataTypeOf<std::int8_t> = DataType::int8;
template <>
inline constexpr DataType kDataTypeOf<std::uint16_t> = DataType::uint16;
template <>
inline constexpr DataType kDataTypeOf<std::int16_t> = DataType::int16;
template <>
inline constexpr DataType kDataTypeOf<std::uint32_t> = DataType::uint32;
template <>
inline constexpr DataType kDataTypeOf<std::int32_t> = DataType::int32;
template <>
inline constexpr DataType kDataTypeOf<std::uint64_t> = DataType::uint64;
template <>
inline constexpr DataType kDataTypeOf<std::int64_t> = DataType::int64;

using Shape = std::vector<std::int64_t>;

/// Throws if a dimension is negative or the product overflows.
OCTILE_API std::size_t element_count(std::span<const std::int64_t> shape);

/// Where in a mapped file a tensor's bytes lie, so that a runtime can map them too.
struct FileSlice {
  std::filesystem::path file;  ///< canonical
  std::uint64_t offset = 0;
};

/// A dense, row-major array. Copies share the buffer, which never changes once it is filled.
class OCTILE_API Tensor {
 public:
  Tensor() = default;
  /// Views `data` without a copy, for as long as `owner` keeps it valid.
  Tensor(DataType type, Shape shape, const void* data, std::shared_ptr<const void> owner,
         std::shared_ptr<const FileSlice> origin = nullptr);

  /// A new buffer, not initialised: fill it through `writable_bytes` or `writable` before sharing it.
  static Tensor allocate(DataType type, Shape shape);
  static Tensor copy_of(DataType type, Shape shape, std::span<const std::byte> bytes);
  template <typename T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    return copy_of(kDataTypeOf<T>, std::move(shape), std::as_bytes(std::span(values)));
  }
  template <typename T>
  static Tensor scalar(T value) {
    return copy_of(kDataTypeOf<T>, {}, std::as_bytes(std::span(&value, 1)));
  }

  bool defined() const { return type_ != DataType::undefined; }
  DataType type() const { return type_; }
  const Shape& shape() const { return shape_; }
  std::size_t size() const { return size_; }
  std::span<const std::byte> bytes() const { return {data_, byte_count_}; }
  /// Null unless the bytes are mapped from a file.
  const FileSlice* origin() const { return origin_.get(); }

  /// Throws unless the type is T's and the buffer is aligned, which weights mapped from a model need not be.
  template <typename T>
  std::span<const T> values() const {
    require(kDataTypeOf<T>, alignof(T));
    return {reinterpret_cast<const T*>(data_), size_};
  }
  std::span<std::byte> writable_bytes() { return {const_cast<std::byte*>(data_), byte_count_}; }
  template <typename T>
  std::span<T> writable() {
    return {const_cast<T*>(values<T>().data()), size_};
  }

  /// The same buffer under another shape.
  Tensor reshaped(Shape shape) const;
  /// `count` entries along the first axis, in the same buffer.
  Tensor rows(std::int64_t first, std::int64_t count) const;

 private:
  void require(DataType type, std::size_t alignment) const;

  DataType type_ = DataType::undefined;
  Shape shape_;
  std::size_t size_ = 0;
  std::size_t byte_count_ = 0;
  const std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  std::shared_ptr<const FileSlice> origin_;
};

}  // namespace octile
