#include "refine/round/stored_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/parallel.h"
#include "base/text.h"
#include "format/nearest.h"
#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "kernels/quantize.h"
#include "kernels/transpose.h"
#include "refine/round/gptq.h"
#include "refine/steps.h"

namespace octile {
namespace {

/// Throws unless the values are finite.
double sum_of_squares(std::span<const float> values, const Node& reader) {
  constexpr std::size_t kLanes = 8;
  std::array<double, kLanes> sums{};
  const std::size_t whole = values.size() / kLanes * kLanes;
  for (std::size_t i = 0; i < whole; i += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) sums[lane] += double{values[i + lane]} * values[i + lane];
  }
  for (const float value : values.subspan(whole)) sums[0] += double{value} * value;
  const double sum = std::accumulate(sums.begin(), sums.end(), 0.0);
  if (!std::isfinite(sum))
    fail_input("the weights of '{}' hold NaN or infinity. Mend the model, or exclude that node", reader.name());
  return sum;
}

/// How much each column's error counts: the mean square of its input, where that is known.
std::vector<float> importance_of(const Hessian* inputs, std::size_t width) {
  std::vector<float> importance = inputs != nullptr ? inputs->variances() : std::vector<float>(width, 1);
  const std::vector<float> means = inputs != nullptr ? inputs->means() : std::vector<float>(width);
  for (std::size_t i = 0; i < width; ++i) importance[i] += means[i] * means[i];
  // An input that is quiet in all the samples may still matter.
  const float floor = 0.01F * std::reduce(importance.begin(), importance.end()) / static_cast<float>(width);
  for (float& each : importance) each = std::isfinite(floor) && floor > 0 ? each + floor : 1;
  return importance;
}

/// Puts `count` rows into an array that is laid out as the stored weight is.
template <typename T>
void store_rows(const WeightMatrix& matrix, const std::vector<T>& rows, T* stored, std::size_t first,
                std::size_t count) {
  const std::size_t width = rows.size() / count;
  if (matrix.transposed) return transpose(rows.data(), width, stored + first, matrix.rows(), count, width);
  std::ranges::copy(rows, stored + (first * width));
}

/// The codes and scales of some rows, and the mean square of each one's error in the output, where that is known.
GptqResult round_rows(std::span<const float> rows, const WeightFormat& format, std::span<const float> importance,
                      const Hessian* inputs, const Evidence& evidence) {
  // Unless samples say otherwise, large weights matter most, and clipping them all would shrink the layer's output.
  const FitSettings settings{evidence.recipe.allows(Refinement::ranges), inputs == nullptr,
                             evidence.target.least_scale};
  const std::size_t width = importance.size(), block = format.block_in(width);
  const Layer layer{.kind = Layer::Kind::matmul, .outputs = rows.size() / width, .inputs = width};
  const bool by_gptq = inputs != nullptr && evidence.recipe.allows(Refinement::rounding);
  const std::stop_token& stop = evidence.monitor.stop_token();
  GptqResult result;
  if (by_gptq && format.grid(settings).search) {
    result = fit_by_gptq(layer, rows, format.grid(settings), block, *inputs, stop, format.type);
  } else {
    Scales fitted = format.fit(rows, importance, settings);
    const Quantizer codes = format.quantizer(0);
    const Grid grid{fitted.scales, fitted.zero_points, block, codes.lowest, codes.highest, format.type};
    if (by_gptq) {
      result = round_by_gptq(layer, rows, grid, *inputs, 0, stop, MeanError::rounded_off);
    } else {
      result.codes.resize(rows.size());
      round_to_nearest(rows, width, grid, std::as_writable_bytes(std::span(result.codes)));
      if (inputs != nullptr) result.noise = fitted.errors;
    }
    result.fitted = std::move(fitted);
  }
  for (std::size_t row = 0; row < result.bias_shifts.size(); ++row)
    result.noise[row] += result.bias_shifts[row] * result.bias_shifts[row];
  return result;
}

/// Works through the matrix in slabs of rows.
void round_matrix(const WeightMatrix& matrix, const Node& reader, Weight& weight, const Hessian* inputs,
                  const Evidence& evidence, const RoundedCount& count_rounded) {
  // The scales of smaller weights would fall among float16's last few steps.
  constexpr double kLeastMeanSquareForHalves = 0x1p-24;
  WeightFormat& format = *weight.format;
  const std::size_t width = matrix.width(), block = format.block_in(width), blocks = (width + block - 1) / block;
  const std::vector<float> importance = importance_of(inputs, width);
  Rounded result{format.quantizer(matrix.transposed == (format.granularity == Granularity::block) ? 0 : 1),
                 Tensor::allocate(format.symmetric() ? DataType::int8 : DataType::uint8, matrix.stored.shape())};
  Quantizer& quantizer = result.quantizer;
  quantizer.scales.resize(matrix.rows() * blocks);
  quantizer.zero_points.resize(quantizer.scales.size());
  // Each slab factors the Hessian again, which pays off only over many rows.
  const std::size_t slab = std::max<std::size_t>(matrix.slab(), inputs != nullptr ? 2048 : 0);
  double squares = 0, errors = 0, steps = 0;
  for (std::size_t first = 0; first < matrix.rows(); first += slab) {
    evidence.monitor.check();
    const std::size_t count = std::min(slab, matrix.rows() - first);
    std::vector<float> rows = matrix.read(first, count);
    for (std::size_t row = 0; row < count && !weight.factors.empty(); ++row) {
      for (std::size_t i = 0; i < width; ++i) rows[(row * width) + i] *= weight.factors[i];
    }
    squares += sum_of_squares(rows, reader);
    if (first == 0 && squares < kLeastMeanSquareForHalves * static_cast<double>(rows.size()))
      format.half_scales = false;
    const GptqResult rounded = round_rows(rows, format, importance, inputs, evidence);
    const Scales& fitted = rounded.fitted;
    errors = std::accumulate(fitted.errors.begin(), fitted.errors.end(), errors);
    for (const float scale : fitted.scales) steps += double{scale} * scale;
    result.noise.insert(result.noise.end(), rounded.noise.begin(), rounded.noise.end());
    store_rows(matrix, rounded.codes, reinterpret_cast<std::int8_t*>(result.codes.writable_bytes().data()), first,
               count);
    store_rows(matrix, fitted.scales, quantizer.scales.data(), first, count);
    store_rows(matrix, fitted.zero_points, quantizer.zero_points.data(), first, count);
    if (count_rounded) count_rounded(rows.size());
  }
  result.weight_noise = static_cast<float>(steps / 12 / static_cast<double>(quantizer.scales.size()));
  if (squares > 0 && inputs == nullptr) weight.sensitivity = errors / squares;
  weight.rounded = std::move(result);
}

/// Symmetric codes for any constant, with a scale for each output channel or one in all.
Rounded round_channels(const Graph& graph, Use reader, WeightFormat format, float least_scale) {
  const Node& node = graph.node(reader.node);
  const Tensor& constant = *graph.constant(node.input(reader.input));
  const std::optional<Layer> layer = layer_of(graph, reader.node);
  if (format.limit == 0) format.limit = 127;
  Quantizer quantizer = format.quantizer(!layer ? 1 : layer->groups > 1 ? 0 : layer->weight_axis);
  const bool single = format.granularity == Granularity::tensor;
  quantizer.scales.assign(single ? 1 : constant.shape()[quantizer.axis], least_scale);
  quantizer.zero_points.resize(quantizer.scales.size());
  const std::vector<float> values = to_floats(constant);
  sum_of_squares(values, node);
  const std::size_t run =
      single ? values.size() : element_count(std::span(constant.shape()).subspan(quantizer.axis + 1));
  for (std::size_t index = 0; index < values.size() / run; ++index) {
    const Extremes found = extremes_of(std::span(values).subspan(index * run, run));
    float& scale = quantizer.scales[index % quantizer.scales.size()];
    scale = std::max(scale, std::max(-found.low, found.high) / static_cast<float>(format.limit));
  }
  Tensor codes = nearest_codes(constant, quantizer);
  return {std::move(quantizer), std::move(codes)};
}

}  // namespace

Footprint footprint_of(const Draft& draft) {
  constexpr std::uint64_t kIdleProcess = 45'000'000, kSlabs = 48'000'000;
  Footprint footprint{kIdleProcess};
  for (const Weight& weight : draft.weights) {
    if (!weight.format) continue;
    const Use reader = weight.readers.front();
    const std::uint64_t size = draft.graph.constant(draft.graph.node(reader.node).input(reader.input))->size();
    footprint.codes += size;
    if (weight.format->block != 0) footprint.held += size / weight.format->block * 8;
    footprint.each_thread =
        std::max(footprint.each_thread,
                 weight_matrix(draft.graph, reader) ? (2 * size) + std::min(kSlabs, 12 * size) : 13 * size);
  }
  return footprint;
}

void round_stored_weight(const Graph& graph, Weight& weight, const Hessian* inputs, bool spill,
                         const Evidence& evidence, const RoundedCount& count_rounded) {
  const Use reader = weight.readers.front();
  const std::optional<WeightMatrix> matrix = weight_matrix(graph, reader);
  if (matrix && weight.format->granularity != Granularity::tensor) {
    round_matrix(*matrix, graph.node(reader.node), weight, inputs, evidence, count_rounded);
  } else {
    weight.rounded = round_channels(graph, reader, *weight.format, evidence.target.least_scale);
  }
  if (spill) weight.rounded->spill();
}

void round_stored_weights(Draft& draft, const Evidence& evidence) {
  // Further threads may add this much even where more is free, so that memory follows the largest layer.
  constexpr std::uint64_t kThreadAllowance = 400'000'000;
  std::vector<Weight*> pending;
  for (Weight& weight : draft.weights) {
    if (weight.format && !weight.rounded && draft.is_quantized(weight)) pending.push_back(&weight);
  }
  if (pending.empty()) return;
  const Footprint footprint = footprint_of(draft);
  const std::uint64_t spare = evidence.resources.spare, room = std::min(spare / 2, kThreadAllowance);
  const auto threads =
      static_cast<int>(std::min<std::uint64_t>(evidence.resources.threads, 1 + (room / (footprint.each_thread + 1))));
  Stage stage(evidence.monitor, "Rounding", pending.size(), "weight");
  parallel_for(pending.size(), threads, [&](std::size_t index) {
    round_stored_weight(draft.graph, *pending[index], nullptr, footprint.spills(spare), evidence);
    stage.advance();
  });
}

Outcomes steps::search_scales(Draft& draft, Evidence& evidence) {
  round_stored_weights(draft, evidence);
  const auto count = std::ranges::count_if(
      draft.weights, [](const Weight& weight) { return weight.format && weight.format->bits() == 4; });
  return outcome(Refinement::ranges, counted(count, "weight") + " with searched scales", count > 0);
}

}  // namespace octile
