#include "data/arrays/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "data/limits.h"

namespace octile {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::size_t kMostHeaderBytes = 1 << 16;

[[noreturn]] void fail_header() { fail_input("its .npy header is damaged"); }

std::string_view after_blanks(std::string_view rest, std::string_view blanks = " \t\r\n") {
  return rest.substr(std::min(rest.find_first_not_of(blanks), rest.size()));
}

/// The header is a Python dict; this is its text from one key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail_header();
  return after_blanks(header.substr(colon + 1));
}

DataType type_coded(std::string_view code) {
  using enum DataType;
  constexpr std::pair<std::string_view, DataType> kCodes[] = {
      {"f2", float16}, {"f4", float32}, {"f8", float64}, {"i1", int8},   {"i2", int16},  {"i4", int32},
      {"i8", int64},   {"u1", uint8},   {"u2", uint16},  {"u4", uint32}, {"u8", uint64}, {"b1", boolean}};
  for (const auto& [known, type] : kCodes) {
    if (code == known) return type;
  }
  if (code.starts_with('O')) {
    fail_input("it holds pickled Python objects. Save plain arrays, one file for each sample if their shapes differ");
  }
  fail_input("it holds text, dates, complex or extended numbers. Save floats, integers or booleans");
}

void parse_type(std::string_view value, NpyHeader& header) {
  if (value.starts_with('[')) fail_input("it holds a structured array. Save each field as an array of an .npz file");
  if (!value.starts_with('\'') && !value.starts_with('"')) fail_header();
  std::string_view code = value.substr(1, value.find(value.front(), 1) - 1);
  header.big_endian = code.starts_with('>');
  header.type = type_coded(after_blanks(code, "<>|="));
}

Shape parse_shape(std::string_view rest) {
  if (!rest.starts_with('(')) fail_header();
  Shape shape;
  // Python 2 wrote an L after each size.
  for (rest = after_blanks(rest.substr(1)); !rest.starts_with(')'); rest = after_blanks(rest, " ,L")) {
    std::int64_t size = 0;
    const auto [end, failure] = std::from_chars(rest.data(), rest.data() + rest.size(), size);
    if (failure != std::errc() || size < 0 || shape.size() == kMostArrayRank) fail_header();
    shape.push_back(size);
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
  }
  return shape;
}

std::size_t width_of(const Tensor& tensor) { return static_cast<std::size_t>(bits_of(tensor.type())) / 8; }

}  // namespace

bool is_npy(Bytes start) { return as_text(start).starts_with(kMagic); }

std::size_t npy_header_size(Bytes preamble) {
  if (!is_npy(preamble)) fail_input("it is not a NumPy array. Write it with numpy.save or numpy.savez");
  const std::uint64_t version = number_at(preamble, 6, 1);
  if (version < 1 || version > 3) fail_input("its .npy format, version {}, is unknown", version);
  const std::size_t width = version == 1 ? 2 : 4;
  const std::uint64_t size = 8 + width + number_at(preamble, 8, width);
  if (size > kMostHeaderBytes) fail_header();
  return size;
}

NpyHeader parse_npy_header(Bytes bytes) {
  const std::string_view dict = as_text(bytes);
  NpyHeader header;
  parse_type(value_of(dict, "descr"), header);
  header.shape = parse_shape(value_of(dict, "shape"));
  const std::string_view order = value_of(dict, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) fail_header();
  header.fortran_order = order.starts_with("True") && header.shape.size() > 1;
  return header;
}

void swap_byte_order(Tensor& tensor) {
  const std::size_t width = width_of(tensor);
  std::byte* value = tensor.writable_bytes().data();
  for (std::size_t i = 0; i < tensor.size(); ++i, value += width) std::reverse(value, value + width);
}

Tensor from_fortran_order(const Tensor& stored) {
  if (stored.size() == 0) return stored;
  const Shape& shape = stored.shape();
  const std::size_t width = width_of(stored);
  Shape steps(shape.size(), static_cast<std::int64_t>(width));
  for (std::size_t axis = 1; axis < shape.size(); ++axis) steps[axis] = steps[axis - 1] * shape[axis - 1];

  Tensor result = Tensor::allocate(stored.type(), shape);
  Shape position(shape.size(), 0);
  std::int64_t from = 0;
  for (std::size_t i = 0; i < result.size(); ++i) {
    std::memcpy(result.writable_bytes().data() + i * width, stored.bytes().data() + from, width);
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      from += steps[axis];
      if (++position[axis] < shape[axis]) break;
      from -= steps[axis] * shape[axis];
      position[axis] = 0;
    }
  }
  return result;
}

}  // namespace octile
