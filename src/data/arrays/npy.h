#pragma once

#include <cstddef>

#include "data/bytes.h"
#include "octile/tensor.h"

namespace octile {

inline constexpr std::size_t kNpyPreambleBytes = 12;

struct NpyHeader {
  DataType type = DataType::undefined;
  Shape shape;
  bool big_endian = false;
  bool fortran_order = false;
};

bool is_npy(Bytes start);
/// Where the values begin, from the file's first `kNpyPreambleBytes`.
std::size_t npy_header_size(Bytes preamble);
/// From all of the bytes before the values.
NpyHeader parse_npy_header(Bytes header);

void swap_byte_order(Tensor& tensor);
/// The tensor whose values `stored` holds with the first axis running fastest.
Tensor from_fortran_order(const Tensor& stored);

}  // namespace octile
