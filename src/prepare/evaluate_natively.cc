#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/convert.h"
#include "prepare/evaluate.h"

namespace octile {
namespace {

/// Where each element of a transposed tensor comes from: an odometer over its axes.
struct Walk {
  std::vector<std::size_t> sizes, strides;

  /// The source offset of the `index`th combination of all axes but the last two.
  std::size_t plane(std::size_t index) const {
    std::size_t offset = 0;
    for (std::size_t axis = sizes.size() - 2; axis-- > 0; index /= sizes[axis]) {
      offset += index % sizes[axis] * strides[axis];
    }
    return offset;
  }
};

/// In bands of columns, so that a large matrix is read a cache line at a time.
template <std::size_t kWidth>
void gather(const Walk& walk, const std::byte* from, std::span<std::byte> to) {
  constexpr std::size_t kBand = 32;
  const std::size_t last = walk.sizes.size() - 1;
  const std::size_t rows = walk.sizes[last - 1], columns = walk.sizes[last];
  const std::size_t row_stride = walk.strides[last - 1] * kWidth, column_stride = walk.strides[last] * kWidth;
  for (std::size_t plane = 0; plane * rows * columns * kWidth < to.size(); ++plane) {
    const std::byte* source = from + walk.plane(plane) * kWidth;
    std::byte* target = &to[plane * rows * columns * kWidth];
    for (std::size_t band = 0; band < columns; band += kBand) {
      for (std::size_t row = 0; row < rows; ++row) {
        for (std::size_t column = band; column < std::min(columns, band + kBand); ++column) {
          std::memcpy(target + (row * columns + column) * kWidth, source + row * row_stride + column * column_stride,
                      kWidth);
        }
      }
    }
  }
}

Tensor transposed(const Tensor& input, const Node& node) {
  const Shape& from = input.shape();
  Shape axes(from.size());
  std::iota(axes.begin(), axes.end(), 0);
  const Shape order = node.get("perm", Shape(axes.rbegin(), axes.rend()));
  if (!std::ranges::is_permutation(order, axes)) return {};
  if (order == axes) return input;
  Shape shape;
  Walk walk;
  for (const std::int64_t axis : order) {
    shape.push_back(from[static_cast<std::size_t>(axis)]);
    walk.sizes.push_back(static_cast<std::size_t>(shape.back()));
    walk.strides.push_back(element_count(std::span(from).subspan(static_cast<std::size_t>(axis) + 1)));
  }
  const int bits = bits_of(input.type());
  if (bits < 8 || bits > 64) return {};
  Tensor result = Tensor::allocate(input.type(), shape);
  const auto copy = bits == 8 ? gather<1> : bits == 16 ? gather<2> : bits == 32 ? gather<4> : gather<8>;
  copy(walk, input.bytes().data(), result.writable_bytes());
  release_mapped(input);
  return result;
}

/// Only the casts that every runtime rounds alike.
Tensor cast(const Tensor& input, DataType type) {
  using enum DataType;
  const DataType from = input.type();
  const bool to_float = type == float32 && (is_float(from) || from == int8 || from == uint8 || from == int32);
  return from == type || to_float || (from == int32 && type == int64) ? converted(input, type) : Tensor();
}

/// Exporters halve sizes to split channels, which ONNX's own propagation of sizes does not follow.
Tensor quotient(const Tensor& dividend, const Tensor* divisor, const Shape& shape) {
  if (dividend.type() != DataType::int64 || divisor == nullptr || divisor->size() != 1) return {};
  const std::int64_t by = to_integers(*divisor)[0];
  if (by <= 0) return {};
  std::vector<std::int64_t> values = to_integers(dividend);
  for (std::int64_t& value : values) value /= by;
  return Tensor::of(shape, values);
}

}  // namespace

Tensor evaluate_natively(const Graph& graph, const Node& node) {
  const Tensor* input = graph.constant(node.input(0));
  if (input == nullptr || node.output() == kNone) return {};
  if (node.is("Transpose")) return transposed(*input, node);
  if (node.is("Cast")) return cast(*input, static_cast<DataType>(node.integer("to", 0)));
  const bool reshapes = node.is("Reshape") || node.is("Squeeze") || node.is("Unsqueeze") || node.is("Flatten");
  if (!reshapes && !node.is("Div")) return {};
  if (node.input(1) != kNone && graph.constant(node.input(1)) == nullptr) return {};
  const std::optional<Shape> shape = graph.value(node.output()).fixed_shape();
  if (!shape || element_count(*shape) != input->size()) return {};
  return reshapes ? input->reshaped(*shape) : quotient(*input, graph.constant(node.input(1)), *shape);
}

}  // namespace octile
