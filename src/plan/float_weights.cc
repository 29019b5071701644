#include "plan/float_weights.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "format/element.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/operators.h"

namespace octile {
namespace {

constexpr double kNegligibleShare = 0.02;  // of all the weights
constexpr std::size_t kLeastForOneScale = 8;
constexpr float kLargestStorable = 1e30F;
constexpr int kFarthestProduct = 6;  // nodes between a weight and the product that it is scaled for

bool multiplies_by(const Graph& graph, const Node& node, int input) {
  if (node.op == "Attention" && !node.domain.empty()) return input == 1;
  const bool product = node.is("Einsum") || node.op.ends_with("MatMul") || node.op.ends_with("Gemm") ||
                       node.op.ends_with("Conv") || node.is("ConvTranspose");
  if (node.op.ends_with("MoE") || node.op == "EmbedLayerNormalization") return true;
  return (product && input < 2) || (is_recurrent_cell(node) && input < 3) ||
         (is_embedding(graph, node) && is_large_table(graph, node));
}

/// A product sums many weights, so their errors average out. A grid of positions that is added has no such help.
bool acts_as_weight(const Graph& graph, Use use, int steps = 0) {
  const Node& node = graph.node(use.node);
  if (multiplies_by(graph, node, use.input)) return steps == 0 || use.input > 0;
  const bool passes_on = node.is("Mul") || node.is("Div") || (only_moves_values(graph, node) && use.input == 0);
  if (!passes_on || steps == kFarthestProduct || node.output() == kNone) return false;
  return std::ranges::any_of(graph.value(node.output()).uses(),
                             [&](Use next) { return acts_as_weight(graph, next, steps + 1); });
}

/// By axis and index: the largest magnitude. A NaN counts as infinite.
std::vector<std::vector<float>> extents_by_axis(const Tensor& tensor) {
  constexpr std::size_t kSlabElements = 1 << 20;
  const Shape& shape = tensor.shape();
  std::vector<std::vector<float>> extents;
  for (const std::int64_t size : shape) extents.emplace_back(static_cast<std::size_t>(size));
  const std::size_t width = extents.back().size(), rows = tensor.size() / width, slab = 1 + (kSlabElements / width);
  const Tensor matrix = tensor.reshaped({static_cast<std::int64_t>(rows), shape.back()});
  for (std::size_t first = 0; first < rows; first += slab) {
    const std::vector<float> values = to_floats(
        matrix.rows(static_cast<std::int64_t>(first), static_cast<std::int64_t>(std::min(slab, rows - first))));
    for (std::size_t row = 0; row < values.size() / width; ++row) {
      float largest = 0;
      for (std::size_t i = 0; i < width; ++i) {
        const float value = values[(row * width) + i], size = std::isnan(value) ? INFINITY : std::abs(value);
        largest = std::max(largest, size);
        extents.back()[i] = std::max(extents.back()[i], size);
      }
      for (std::size_t axis = shape.size() - 1, index = first + row; axis-- > 0; index /= extents[axis].size())
        extents[axis][index % extents[axis].size()] = std::max(extents[axis][index % extents[axis].size()], largest);
    }
  }
  release_mapped(tensor);
  return extents;
}

FloatWeight weigh(const Draft& draft, const Placement& placement, ValueId id, const std::vector<Use>& readers) {
  const Graph& graph = draft.graph;
  const std::string& name = graph.value(id).name();
  const auto reader_with = [&](auto... causes) -> const Choice* {
    const auto found =
        std::ranges::find_if(readers, [&](Use use) { return ((placement.nodes[use.node].cause == causes) || ...); });
    return found == readers.end() ? nullptr : &placement.nodes[found->node];
  };
  if (const Choice* bound = reader_with(Cause::excluded, Cause::requested))
    return {name, kFloatBits, bound->reason + ". Narrow that rule to shrink them"};
  if (std::ranges::max(extents_by_axis(*graph.constant(id)).back()) > kLargestStorable)
    return {name, kFloatBits, "they hold a mask's huge values, which no scale covers"};
  if (!std::ranges::all_of(readers, [&](Use use) { return acts_as_weight(graph, use); }))
    return {name, 16, "they are no layer's weights, so nothing averages their errors out"};
  const Choice* careful = reader_with(Cause::sensitive);
  for (const Use use : readers) {
    if (placement.nodes[use.node].exact) careful = &placement.nodes[use.node];
  }
  if (careful != nullptr) return {name, 16, careful->reason + ". --quantize-all overrules that"};
  return {name, 8};
}

}  // namespace

bool is_large_constant(const Tensor& tensor) {
  return tensor.size() >= kLeastStoredWeights &&
         std::ranges::count_if(tensor.shape(), [](std::int64_t size) { return size > 1; }) >= 2;
}

std::vector<Use> float_readers(const Graph& graph, const Placement& placement, ValueId constant) {
  std::vector<Use> readers = graph.value(constant).uses();
  std::erase_if(readers, [&](Use use) {
    const Choice& choice = placement.nodes[use.node];
    return choice.precision != Precision::floating || choice.cause == Cause::inherited ||
           reads_only_shape(graph.node(use.node));
  });
  return readers;
}

std::vector<FloatWeight> find_float_weights(const Draft& draft, const Placement& placement, const Target& target) {
  const Graph& graph = draft.graph;
  std::vector<std::pair<std::size_t, ValueId>> floats;
  std::size_t total = 0;
  const auto needs_codes = [&](ValueId id) {
    const auto looks_up = [&](Use use) { return use.input == 0 && is_embedding(graph, graph.node(use.node)); };
    return target.weights.integer_lookups && std::ranges::any_of(graph.value(id).uses(), looks_up);
  };
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const Value& value = graph.value(id);
    if (!value.is_constant() || value.uses().empty() || !(is_large_constant(value.constant) || needs_codes(id)))
      continue;
    total += value.constant.size();
    if (value.constant.type() == DataType::float32 && !value.is_output() &&
        !float_readers(graph, placement, id).empty())
      floats.emplace_back(value.constant.size(), id);
  }
  std::ranges::sort(floats);
  std::vector<FloatWeight> weights;
  std::size_t sum = 0;
  for (const auto& [size, id] : floats) {
    sum += size;
    const FloatWeight weight = weigh(draft, placement, id, float_readers(graph, placement, id));
    if (static_cast<double>(sum) > kNegligibleShare * static_cast<double>(total) || weight.bits == kFloatBits ||
        needs_codes(id))
      weights.push_back(weight);
  }
  std::ranges::reverse(weights);
  return weights;
}

Quantizer storage_quantizer(const Graph& graph, Use reader, int bits, const Target& target) {
  const Node& node = graph.node(reader.node);
  const Tensor& constant = *graph.constant(node.input(reader.input));
  const std::vector<std::vector<float>> extents = extents_by_axis(constant);
  const DataType type = bits == 8 ? DataType::int8 : DataType::int16;
  Quantizer quantizer = WeightFormat{.type = type, .limit = element_of(type).highest}.quantizer(0);
  quantizer.granularity = Granularity::tensor;
  quantizer.scales = {std::ranges::max(extents.back())};
  const auto mean_square = [](const std::vector<float>& sizes) {
    return std::inner_product(sizes.begin(), sizes.end(), sizes.begin(), 0.0, std::plus(), std::multiplies<double>()) /
           static_cast<double>(sizes.size());
  };
  // A table is looked up by rows, and so are its scales.
  const std::size_t axes = !is_embedding(graph, node) ? extents.size() : target.weights.integer_lookups ? 0 : 1;
  for (std::size_t axis = 0; axis < axes; ++axis) {
    if (constant.size() / extents[axis].size() < kLeastForOneScale ||
        mean_square(extents[axis]) >= mean_square(quantizer.scales))
      continue;
    quantizer.granularity = Granularity::channel;
    quantizer.axis = static_cast<int>(axis);
    quantizer.scales = extents[axis];
  }
  for (float& scale : quantizer.scales) {
    scale = std::max(scale / static_cast<float>(quantizer.highest), 1e-30F);
    // With a power of two, whole numbers such as a grid's positions stay exact.
    if (!acts_as_weight(graph, reader)) scale = std::exp2(std::ceil(std::log2(scale)));
  }
  quantizer.zero_points.resize(quantizer.scales.size());
  return quantizer;
}

}  // namespace octile
