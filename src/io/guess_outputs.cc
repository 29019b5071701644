#include <algorithm>
#include <array>

#include "io/inference.h"

namespace octile {
namespace {

// Operators of ONNX and of ONNX Runtime, by what their first output has in common with their first input.
constexpr auto kSameShape = std::to_array<std::string_view>({"Affine",
                                                             "BiasAdd",
                                                             "BiasGelu",
                                                             "BiasSoftmax",
                                                             "FastGelu",
                                                             "Gelu",
                                                             "GroupNorm",
                                                             "GroupNormalization",
                                                             "ImageScaler",
                                                             "LayerNormalization",
                                                             "MeanVarianceNormalization",
                                                             "ParametricSoftplus",
                                                             "QuickGelu",
                                                             "RotaryEmbedding",
                                                             "Scale",
                                                             "ScaledTanh",
                                                             "SimplifiedLayerNormalization",
                                                             "SkipLayerNormalization",
                                                             "SkipSimplifiedLayerNormalization",
                                                             "ThresholdedRelu"});
constexpr auto kSameRank = std::to_array<std::string_view>({"Attention",
                                                            "AveragePool",
                                                            "BiasSplitGelu",
                                                            "Concat",
                                                            "Conv",
                                                            "ConvTranspose",
                                                            "Crop",
                                                            "DynamicQuantizeMatMul",
                                                            "DynamicSlice",
                                                            "FusedConv",
                                                            "FusedGemm",
                                                            "FusedMatMul",
                                                            "Gemm",
                                                            "GroupQueryAttention",
                                                            "MatMulNBits",
                                                            "MaxPool",
                                                            "MultiHeadAttention",
                                                            "Pad",
                                                            "Resize",
                                                            "Slice",
                                                            "Split",
                                                            "Tile",
                                                            "Upsample"});

bool among(std::span<const std::string_view> ops, const Node& node) {
  return std::ranges::find(ops, node.op) != ops.end();
}

/// The length of the node's second input, or 0 if it is unknown.
std::size_t list_length(const Graph& graph, const Node& node) {
  if (node.input(1) == kNone) return 0;
  const std::optional<Shape> shape = graph.value(node.input(1)).fixed_shape();
  return shape && shape->size() == 1 && shape->front() < 64 ? static_cast<std::size_t>(shape->front()) : 0;
}

std::optional<std::size_t> guess_rank(const Graph& graph, const Node& node) {
  const std::optional<std::size_t> rank = graph.value(node.input(0)).rank();
  if ((node.is("Gemm") && !rank) || node.is("Flatten")) return 2;
  if (node.is("Reshape") && list_length(graph, node) > 0) return list_length(graph, node);
  if ((node.is("Conv") || node.is("ConvTranspose")) && !rank && node.input(1) != kNone) {
    return graph.value(node.input(1)).rank();
  }
  if (node.op == "MultiHeadAttention") return 3;
  if (node.op == "FusedMatMul" && (node.input(1) == kNone || graph.value(node.input(1)).rank() != rank))
    return std::nullopt;
  if (!rank || among(kSameRank, node)) return rank;
  const std::size_t axes = list_length(graph, node);
  if (node.is("Unsqueeze") && axes > 0) return *rank + axes;
  if (node.is("Squeeze") && axes > 0 && axes <= *rank) return *rank - axes;
  return std::nullopt;
}

void guess_comparison(Graph& graph, const Node& node, Value& output) {
  output.type = DataType::boolean;
  if (output.shape || node.input(1) == kNone) return;
  const std::optional<std::size_t> a = graph.value(node.input(0)).rank(), b = graph.value(node.input(1)).rank();
  if (a && b) output.shape = Dimensions(std::max(*a, *b));
}

void guess_further_outputs(Graph& graph, const Node& node) {
  constexpr std::size_t kSumOutput = 3;
  const Value& input = graph.value(node.input(0));
  for (std::size_t i = 1; i < node.outputs().size(); ++i) {
    if (node.output(i) == kNone || graph.value(node.output(i)).type != DataType::undefined) continue;
    Value& output = graph.value(node.output(i));
    const bool is_sum = node.op.starts_with("Skip") && node.op.ends_with("LayerNormalization") && i == kSumOutput;
    if (is_sum || node.op.ends_with("Attention")) output.type = input.type;
    if (is_sum) output.shape = input.shape;
  }
}

}  // namespace

Tensor constant_node_value(const Node& node) {
  if (const auto* tensor = node.find<Tensor>("value")) return *tensor;
  if (const auto* number = node.find<float>("value_float")) return Tensor::scalar(*number);
  if (const auto* number = node.find<std::int64_t>("value_int")) return Tensor::scalar(*number);
  if (const auto* list = node.find<std::vector<float>>("value_floats")) return Tensor::of({std::ssize(*list)}, *list);
  if (const auto* list = node.find<std::vector<std::int64_t>>("value_ints")) {
    return Tensor::of({std::ssize(*list)}, *list);
  }
  return {};
}

void guess_outputs(Graph& graph, const Node& node) {
  if (node.input(0) == kNone || node.output() == kNone) return;
  if (!node.domain.empty() && node.domain != "com.microsoft") return;
  guess_further_outputs(graph, node);
  const Value& input = graph.value(node.input(0));
  Value& output = graph.value(node.output());
  if (node.is("GreaterOrEqual") || node.is("LessOrEqual")) {
    guess_comparison(graph, node, output);
    return;
  }
  // libonnx's rule has the wrong default, so its number of frequencies cannot be used.
  if (node.is("STFT") && !node.attributes.contains("onesided") && output.rank() == 4) (*output.shape)[2] = {};
  const bool same_shape = among(kSameShape, node);
  if (output.type == DataType::undefined && (same_shape || among(kSameRank, node))) output.type = input.type;
  if (same_shape && input.shape) output.shape = input.shape;
  if (output.shape) return;
  if (const std::optional<std::size_t> rank = guess_rank(graph, node)) output.shape = Dimensions(*rank);
}

}  // namespace octile
