#include "graph/layers.h"

#include <algorithm>

namespace octile {
namespace {

/// Swaps the two middle axes of [groups, rows, columns, run].
template <typename T>
std::vector<T> transposed(const std::vector<T>& from, std::size_t groups, std::size_t rows, std::size_t columns,
                          std::size_t run) {
  constexpr std::size_t kTile = 32;
  std::vector<T> to(from.size());
  for (std::size_t group = 0; group < groups; ++group) {
    const T* source = from.data() + group * rows * columns * run;
    T* target = to.data() + group * rows * columns * run;
    for (std::size_t top = 0; top < rows; top += kTile) {
      const std::size_t bottom = std::min(rows, top + kTile);
      for (std::size_t column = 0; column < columns; ++column) {
        for (std::size_t row = top; row < bottom; ++row) {
          if (run == 1) {
            target[column * rows + row] = source[row * columns + column];
          } else {
            std::copy_n(source + (row * columns + column) * run, run, target + (column * rows + row) * run);
          }
        }
      }
    }
  }
  return to;
}

}  // namespace

std::optional<Layer> layer_of(const Graph& graph, NodeId node) {
  const Node& op = graph.node(node);
  const Tensor* weight = graph.constant(op.input(1));
  if (weight == nullptr || weight->type() != DataType::float32 || weight->size() == 0 || op.input(0) == kNone) {
    return std::nullopt;
  }
  const Shape& shape = weight->shape();
  const auto size = [&](int axis) { return static_cast<std::size_t>(shape[axis]); };
  Layer layer{.node = node, .weight_shape = shape};
  if ((op.is("Conv") || op.is("ConvTranspose")) && shape.size() >= 3) {
    const std::int64_t groups = op.integer("group", 1);
    if (groups < 1 || shape[0] % groups != 0) return std::nullopt;
    const bool forward = op.is("Conv");
    layer.kind = forward ? Layer::Kind::conv : Layer::Kind::conv_transpose;
    layer.groups = static_cast<std::size_t>(groups);
    // A depthwise ConvTranspose has one row for each channel, as a Conv has.
    layer.weight_axis = forward || (groups > 1 && shape[0] == groups && shape[1] == 1) ? 0 : 1;
    layer.outputs = forward ? size(0) : size(1) * layer.groups;
    layer.inputs = forward ? size(1) * layer.groups : size(0);
    layer.kernel = weight->size() / (size(0) * size(1));
    return layer;
  }
  if ((!op.is("Gemm") && !op.is("MatMul")) || shape.size() != 2) return std::nullopt;
  layer.kind = op.is("Gemm") ? Layer::Kind::gemm : Layer::Kind::matmul;
  layer.weight_axis = op.integer("transB", 0) != 0 ? 0 : 1;
  layer.input_axis = op.integer("transA", 0) != 0 ? 0 : -1;
  layer.output_axis = -1;
  layer.outputs = size(layer.weight_axis);
  layer.inputs = size(1 - layer.weight_axis);
  return layer;
}

bool is_embedding(const Graph& graph, const Node& node) {
  const Tensor* table = node.is("Gather") ? graph.constant(node.input(0)) : nullptr;
  return table != nullptr && table->type() == DataType::float32 && table->shape().size() == 2 && table->size() > 0 &&
         node.integer("axis", 0) == 0;
}

bool is_recurrent_cell(const Node& node) { return node.is("LSTM") || node.is("GRU") || node.is("RNN"); }

bool counts_as_layer(const Graph& graph, const Node& node) {
  return node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm") || node.is("MatMul") ||
         is_recurrent_cell(node) || is_embedding(graph, node);
}

bool has_weight(const Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const auto is_cell_weight = [&](std::size_t input) {
    const Tensor* weight = graph.constant(node.input(input));
    return weight != nullptr && weight->type() == DataType::float32 && weight->shape().size() == 3 &&
           weight->size() > 0;
  };
  return is_recurrent_cell(node) ? is_cell_weight(1) && is_cell_weight(2)
                                 : is_embedding(graph, node) || layer_of(graph, id);
}

bool owns_weight(const Graph& graph, const Node& layer) {
  return graph.sole_reader(layer.input(1)) != kNone && !graph.value(layer.input(1)).is_tied;
}

bool is_large_table(const Graph& graph, const Node& gather) {
  constexpr std::size_t kLeastSize = 1 << 16;
  constexpr std::int64_t kLeastRows = 1024;
  const Tensor& table = *graph.constant(gather.input(0));
  return table.size() >= kLeastSize && table.shape()[0] >= kLeastRows;
}

template <typename T>
std::vector<T> to_rows(const Layer& layer, std::vector<T> stored) {
  if (layer.weight_axis == 0) return stored;
  return transposed(stored, layer.groups, layer.inputs / layer.groups, layer.outputs / layer.groups, layer.kernel);
}

template <typename T>
std::vector<T> from_rows(const Layer& layer, std::vector<T> rows) {
  if (layer.weight_axis == 0) return rows;
  return transposed(rows, layer.groups, layer.outputs / layer.groups, layer.inputs / layer.groups, layer.kernel);
}

template std::vector<float> to_rows(const Layer&, std::vector<float>);
template std::vector<float> from_rows(const Layer&, std::vector<float>);
template std::vector<std::int8_t> to_rows(const Layer&, std::vector<std::int8_t>);
template std::vector<std::int8_t> from_rows(const Layer&, std::vector<std::int8_t>);

}  // namespace octile
