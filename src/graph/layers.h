#pragma once

// Layers with weights, all seen as one matrix product: outputs = weights * patch of inputs + bias.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// A Conv, ConvTranspose, Gemm or MatMul whose second input is a float32 constant.
struct Layer {
  enum class Kind { conv, conv_transpose, gemm, matmul };

  Kind kind = Kind::conv;
  NodeId node = kNone;
  Shape weight_shape;
  int weight_axis = 0;  ///< along which the weight's output channels lie
  int input_axis = 1;   ///< of the input's channels; -1 for MatMul and Gemm, 0 for a transposed Gemm input
  int output_axis = 1;  ///< of the output's channels; -1 for MatMul and Gemm
  std::size_t groups = 1;
  std::size_t outputs = 0;  ///< channels, over all groups
  std::size_t inputs = 0;   ///< channels, over all groups
  std::size_t kernel = 1;   ///< taps for each channel

  /// Inputs behind each output: a group's channels, each with its kernel taps next to each other.
  std::size_t width() const { return inputs / groups * kernel; }
  bool is_convolution() const { return kind == Kind::conv || kind == Kind::conv_transpose; }
  bool is_depthwise() const { return kind == Kind::conv && groups > 1 && groups == inputs && groups == outputs; }
};

/// Nothing for other nodes, for empty weights, and for a MatMul whose weight is not a matrix.
std::optional<Layer> layer_of(const Graph& graph, NodeId node);

/// Conv, ConvTranspose, Gemm, MatMul, a recurrent cell, or a Gather from a constant float table.
bool counts_as_layer(const Graph& graph, const Node& node);
bool is_embedding(const Graph& graph, const Node& node);
bool is_recurrent_cell(const Node& node);
/// Whether the node is a layer, a table or a recurrent cell whose weights are float32 constants.
bool has_weight(const Graph& graph, NodeId id);
/// Whether the layer alone reads its weight, so that the weight may be fitted to it.
bool owns_weight(const Graph& graph, const Node& layer);
/// Smaller tables, such as those of positions and token types, save nothing and are added to every token.
bool is_large_table(const Graph& graph, const Node& gather);

/// Weights in their stored order as `outputs` rows of `width()`, and back.
template <typename T>
std::vector<T> to_rows(const Layer& layer, std::vector<T> stored);
template <typename T>
std::vector<T> from_rows(const Layer& layer, std::vector<T> rows);

}  // namespace octile
