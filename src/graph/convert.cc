#include "graph/convert.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/fail.h"
#include "base/platform/system.h"

namespace octile {
namespace {

float from_float16(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t rest = (bits & 0x7fffU) << 13;
  const float magnitude =
      (bits & 0x7c00U) == 0x7c00U ? std::bit_cast<float>(rest | 0x7f800000U) : std::bit_cast<float>(rest) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(magnitude) | sign);
}

/// The bits of a non-negative value in a small float format, rounded to nearest even.
std::uint32_t narrowed(float magnitude, int mantissa_bits, int least_exponent) {
  const int exponent = std::max(magnitude > 0 ? std::ilogb(magnitude) : least_exponent, least_exponent);
  const auto steps = static_cast<std::uint32_t>(std::nearbyint(std::ldexp(magnitude, mantissa_bits - exponent)));
  return (static_cast<std::uint32_t>(exponent - least_exponent) << mantissa_bits) + steps;
}

std::uint16_t to_float16(float value) {
  if (std::isnan(value)) return 0x7e00;
  const std::uint32_t sign = std::signbit(value) ? 0x8000 : 0;
  return static_cast<std::uint16_t>(sign | narrowed(std::min(std::abs(value), 65536.0F), 10, -14));
}

std::uint16_t to_bfloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  return static_cast<std::uint16_t>(std::isnan(value) ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16);
}

template <typename To, typename From>
To saturated(From value) {
  if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>) {
    if (!(value > static_cast<From>(std::numeric_limits<To>::lowest()))) return std::numeric_limits<To>::lowest();
    if (value >= static_cast<From>(std::numeric_limits<To>::max())) return std::numeric_limits<To>::max();
  }
  return static_cast<To>(value);
}

template <typename Stored, typename To, typename Decode = std::identity>
void read_each(const Tensor& tensor, std::span<To> out, Decode decode = {}) {
  const std::byte* from = tensor.bytes().data();
  if constexpr (std::is_same_v<Stored, To> && std::is_same_v<Decode, std::identity>) {
    std::copy_n(from, out.size_bytes(), std::as_writable_bytes(out).data());
    return;
  }
  for (std::size_t i = 0; i < out.size(); ++i) {
    Stored stored;
    std::memcpy(&stored, from + i * sizeof stored, sizeof stored);
    out[i] = saturated<To>(decode(stored));
  }
}

template <typename To>
void read_packed(const Tensor& tensor, std::span<To> out, bool is_signed) {
  const auto bits = static_cast<std::size_t>(bits_of(tensor.type()));
  for (std::size_t i = 0; i < out.size(); ++i) {
    const int code = (std::to_integer<int>(tensor.bytes()[i * bits / 8]) >> (i * bits % 8)) & ((1 << bits) - 1);
    out[i] = static_cast<To>(is_signed && code >= 1 << (bits - 1) ? code - (1 << bits) : code);
  }
}

template <typename To>
void read(const Tensor& tensor, std::span<To> out) {
  switch (tensor.type()) {
    using enum DataType;
    case float32:
      read_each<float>(tensor, out);
      break;
    case float64:
      read_each<double>(tensor, out);
      break;
    case float16:
      read_each<std::uint16_t>(tensor, out, from_float16);
      break;
    case bfloat16:
      read_each<std::uint16_t>(tensor, out, [](std::uint32_t bits) { return std::bit_cast<float>(bits << 16); });
      break;
    case float8e4m3fn:
      read_each<std::uint8_t>(tensor, out, from_float8_e4m3);
      break;
    case float8e8m0:
      read_each<std::uint8_t>(tensor, out, [](int exponent) { return std::ldexp(1.0F, exponent - 127); });
      break;
    case float4e2m1:
      for (std::size_t i = 0; i < out.size(); ++i)
        out[i] = saturated<To>(from_float4_e2m1(std::to_integer<unsigned>(tensor.bytes()[i / 2]) >> (i % 2 * 4)));
      break;
    case boolean:
    case uint8:
      read_each<std::uint8_t>(tensor, out);
      break;
    case int8:
      read_each<std::int8_t>(tensor, out);
      break;
    case uint16:
      read_each<std::uint16_t>(tensor, out);
      break;
    case int16:
      read_each<std::int16_t>(tensor, out);
      break;
    case uint32:
      read_each<std::uint32_t>(tensor, out);
      break;
    case int32:
      read_each<std::int32_t>(tensor, out);
      break;
    case uint64:
      read_each<std::uint64_t>(tensor, out);
      break;
    case int64:
      read_each<std::int64_t>(tensor, out);
      break;
    case uint4:
    case uint2:
      read_packed(tensor, out, false);
      break;
    case int4:
    case int2:
      read_packed(tensor, out, true);
      break;
    default:
      fail_input("{} values cannot be read as numbers", name_of(tensor.type()));
  }
  release_mapped(tensor);
}

template <typename T>
std::vector<T> read_all(const Tensor& tensor) {
  std::vector<T> values;
  values.reserve(tensor.size());
  platform::prefer_huge_pages({reinterpret_cast<std::byte*>(values.data()), tensor.size() * sizeof(T)});
  values.resize(tensor.size());
  read<T>(tensor, values);
  return values;
}

template <typename Stored, typename From, typename Encode>
Tensor encoded(DataType type, Shape shape, std::span<const From> values, Encode encode) {
  Tensor result = Tensor::allocate(type, std::move(shape));
  if (result.size() != values.size()) fail_internal("{} values do not fill {} places", values.size(), result.size());
  std::ranges::transform(values, reinterpret_cast<Stored*>(result.writable_bytes().data()), encode);
  return result;
}

template <typename From>
Tensor integers_as(DataType type, Shape shape, std::span<const From> values) {
  const int bits = bits_of(type);
  if (type == DataType::boolean) return encoded<bool>(type, shape, values, [](From v) { return v != 0; });
  if (bits == 8) return encoded<std::uint8_t>(type, shape, values, saturated<std::uint8_t, From>);
  if (bits == 16) return encoded<std::uint16_t>(type, shape, values, saturated<std::uint16_t, From>);
  if (bits == 32) return encoded<std::uint32_t>(type, shape, values, saturated<std::uint32_t, From>);
  if (bits == 64) return encoded<std::uint64_t>(type, shape, values, saturated<std::uint64_t, From>);
  if (bits != 4 && bits != 2) fail_input("numbers cannot be stored as {}", name_of(type));
  Tensor result = Tensor::allocate(type, std::move(shape));
  const std::span<std::byte> bytes = result.writable_bytes();
  std::ranges::fill(bytes, std::byte{0});
  for (std::size_t i = 0, at = 0; i < values.size(); ++i, at += static_cast<std::size_t>(bits)) {
    bytes[at / 8] |= static_cast<std::byte>((values[i] & ((1 << bits) - 1)) << (at % 8));
  }
  return result;
}

template <typename T>
Tensor read_into(const Tensor& tensor) {
  Tensor result = Tensor::allocate(kDataTypeOf<T>, tensor.shape());
  read(tensor, result.writable<T>());
  return result;
}

}  // namespace

bool is_float(DataType type) {
  using enum DataType;
  return type == float32 || type == float16 || type == bfloat16 || type == float64;
}

std::vector<float> to_floats(const Tensor& tensor) { return read_all<float>(tensor); }

std::vector<std::int64_t> to_integers(const Tensor& tensor) { return read_all<std::int64_t>(tensor); }

Tensor converted(const Tensor& tensor, DataType type) {
  if (type == tensor.type()) {
    const auto width = static_cast<std::uintptr_t>(std::clamp(bits_of(type) / 8, 1, 8));
    if (reinterpret_cast<std::uintptr_t>(tensor.bytes().data()) % width == 0) return tensor;
    Tensor copy = Tensor::copy_of(type, tensor.shape(), tensor.bytes());
    release_mapped(tensor);
    return copy;
  }
  switch (type) {
    using enum DataType;
    case float32:
      return read_into<float>(tensor);
    case float64:
      return read_into<double>(tensor);
    case float16:
      return encoded<std::uint16_t, float>(type, tensor.shape(), to_floats(tensor), to_float16);
    case bfloat16:
      return encoded<std::uint16_t, float>(type, tensor.shape(), to_floats(tensor), to_bfloat16);
    case float8e4m3fn:
      return encoded<std::uint8_t, float>(type, tensor.shape(), to_floats(tensor), to_float8_e4m3);
    case boolean:
      return encoded<bool, float>(type, tensor.shape(), to_floats(tensor), [](float v) { return v != 0; });
    default:
      return integers_as<std::int64_t>(type, tensor.shape(), to_integers(tensor));
  }
}

Tensor from_integers(DataType type, Shape shape, std::span<const std::int32_t> values) {
  return integers_as(type, std::move(shape), values);
}

Tensor zeros(DataType type, Shape shape) {
  Tensor tensor = Tensor::allocate(type, std::move(shape));
  std::ranges::fill(tensor.writable_bytes(), std::byte{0});
  return tensor;
}

void release_mapped(const Tensor& tensor) {
  if (tensor.origin() != nullptr) platform::release_pages(tensor.bytes());
}

float from_float4_e2m1(unsigned bits) {
  constexpr std::array<float, 8> kMagnitudes = {0, 0.5F, 1, 1.5F, 2, 3, 4, 6};
  return (bits & 8) != 0 ? -kMagnitudes[bits & 7] : kMagnitudes[bits & 7];
}

float from_float8_e4m3(std::uint8_t bits) {
  if ((bits & 0x7f) == 0x7f) return std::numeric_limits<float>::quiet_NaN();
  const int exponent = (bits >> 3) & 15;
  const float magnitude =
      std::ldexp(static_cast<float>((bits & 7) + (exponent > 0 ? 8 : 0)), std::max(exponent, 1) - 10);
  return (bits & 0x80) != 0 ? -magnitude : magnitude;
}

std::uint8_t to_float8_e4m3(float value) {
  if (std::isnan(value)) return 0x7f;
  const std::uint32_t sign = std::signbit(value) ? 0x80 : 0;
  return static_cast<std::uint8_t>(sign | narrowed(std::min(std::abs(value), 448.0F), 3, -6));
}

}  // namespace octile
