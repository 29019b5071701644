#include "refine/round/block_rounding.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "emit/codes.h"
#include "emit/spill.h"
#include "graph/convert.h"
#include "kernels/blocks.h"
#include "kernels/quantize.h"
#include "kernels/transpose.h"
#include "refine/round/gptq.h"

namespace octile {
namespace {

/// Blocks of some rows, with one entry for each block of each row.
struct Fitted {
  std::vector<float> scales;
  std::vector<std::int32_t> zero_points;
  std::vector<float> errors;  ///< for each row
};

BlockGrid grid_of(const StorageFormat& format, bool search, float least_scale) {
  const auto levels = static_cast<float>(1 << format.bits);
  const float lowest = format.symmetric ? -levels / 2 : 0;
  // At 8 bits nothing is gained by clipping.
  return {lowest, lowest + levels - 1, format.symmetric, search && format.bits < 8, least_scale};
}

std::size_t block_of(const StorageFormat& format, std::size_t width) {
  return format.granularity == Granularity::block ? format.block : width;
}

Fitted fit(std::span<const float> rows, std::span<const float> importance, std::size_t block, const BlockGrid& grid) {
  const std::size_t width = importance.size(), count = rows.size() / width, blocks = (width + block - 1) / block;
  Fitted fitted{std::vector<float>(count * blocks), std::vector<std::int32_t>(count * blocks),
                std::vector<float>(count)};
  AlignedFloats panel(block * kPanel);
  std::array<float, kPanel> scales{}, zero_points{}, errors{};
  for (std::size_t top = 0; top < count; top += kPanel) {
    const std::size_t lanes = std::min(kPanel, count - top);
    for (std::size_t index = 0; index < blocks; ++index) {
      const std::size_t left = index * block, depth = std::min(block, width - left);
      transpose(&rows[(top * width) + left], width, panel.data(), kPanel, lanes, depth);
      fit_blocks(panel.data(), depth, &importance[left], grid, {scales.data(), zero_points.data(), errors.data()});
      for (std::size_t lane = 0; lane < lanes; ++lane) {
        fitted.scales[((top + lane) * blocks) + index] = scales[lane];
        fitted.zero_points[((top + lane) * blocks) + index] = static_cast<std::int32_t>(zero_points[lane]);
        fitted.errors[top + lane] += errors[lane];
      }
    }
  }
  return fitted;
}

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

std::vector<float> mean_squares(const Gram& gram) {
  std::vector<float> squares = gram.variances();
  const std::vector<float> means = gram.means();
  for (std::size_t i = 0; i < squares.size(); ++i) squares[i] += means[i] * means[i];
  return squares;
}

class MatrixRounder {
 public:
  MatrixRounder(const WeightMatrix& matrix, const StorageFormat& format, const RoundingSettings& settings,
                const InputKnowledge& inputs)
      : matrix_(matrix),
        inputs_(inputs),
        compensates_(settings.compensate && inputs.gram != nullptr),
        width_(matrix.width()),
        block_(block_of(format, width_)),
        blocks_((width_ + block_ - 1) / block_),
        grid_(grid_of(format, settings.search, settings.least_scale)),
        importance_(inputs.gram != nullptr ? mean_squares(*inputs.gram) : std::vector<float>(width_, 1)) {
    // An input that the samples never stirred may still matter.
    const float floor = 0.01F * std::reduce(importance_.begin(), importance_.end()) / static_cast<float>(width_);
    for (float& each : importance_) each = std::isfinite(floor) && floor > 0 ? each + floor : 1;
    // Unless samples say otherwise, large weights matter most, and clipping them all would shrink the layer's output.
    if (inputs.gram == nullptr) grid_.emphasis = 1;
    const bool blocked = format.granularity == Granularity::block;
    const DataType wide = format.symmetric ? DataType::int8 : DataType::uint8;
    result_.quantizer = {.kind = QuantizerKind::weight,
                         .type = format.bits == 8   ? wide
                                 : format.symmetric ? DataType::int4
                                                    : DataType::uint4,
                         .granularity = format.granularity,
                         .axis = matrix.transposed == blocked ? 0 : 1,
                         .block_size = static_cast<int>(format.block),
                         .symmetric = format.symmetric,
                         .lowest = static_cast<std::int32_t>(grid_.lowest),
                         .highest = static_cast<std::int32_t>(grid_.highest),
                         .scales = std::vector<float>(matrix.rows() * blocks_),
                         .zero_points = std::vector<std::int32_t>(matrix.rows() * blocks_)};
    result_.codes = Tensor::allocate(wide, matrix.stored.shape());
  }

  RoundedWeight round(const Node& reader, const Monitor& monitor) && {
    // Each slab factors the Gram again, which pays off only over many rows.
    const std::size_t slab = std::max<std::size_t>(matrix_.slab(), compensates_ ? 2048 : 0);
    double squares = 0, errors = 0, steps = 0;
    for (std::size_t first = 0; first < matrix_.rows(); first += slab) {
      monitor.check();
      const std::size_t count = std::min(slab, matrix_.rows() - first);
      std::vector<float> rows = matrix_.read(first, count);
      for (std::size_t row = 0; row < count && !inputs_.factors.empty(); ++row) {
        for (std::size_t i = 0; i < width_; ++i) rows[(row * width_) + i] *= inputs_.factors[i];
      }
      squares += sum_of_squares(rows, reader);
      const Fitted fitted = fit(rows, importance_, block_, grid_);
      errors = std::accumulate(fitted.errors.begin(), fitted.errors.end(), errors);
      for (const float scale : fitted.scales) steps += double{scale} * scale;
      const std::vector<std::int8_t> codes = compensates_ ? compensated(rows, fitted, monitor) : nearest(rows, fitted);
      store(codes, reinterpret_cast<std::int8_t*>(result_.codes.writable_bytes().data()), first, count);
      store(fitted.scales, result_.quantizer.scales.data(), first, count);
      store(fitted.zero_points, result_.quantizer.zero_points.data(), first, count);
    }
    result_.weight_error = steps / 12 / static_cast<double>(result_.quantizer.scales.size());
    result_.relative_error = squares > 0 && inputs_.gram == nullptr ? errors / squares : 0;
    return std::move(result_);
  }

 private:
  std::vector<std::int8_t> nearest(std::span<const float> rows, const Fitted& fitted) {
    std::vector<std::int8_t> codes(rows.size());
    for (std::size_t index = 0; index < fitted.scales.size(); ++index) {
      const std::size_t left = index % blocks_ * block_, at = (index / blocks_ * width_) + left;
      const std::size_t size = std::min(block_, width_ - left);
      round_to_codes(rows.subspan(at, size), std::span(codes).subspan(at, size), fitted.scales[index],
                     fitted.zero_points[index], result_.quantizer.lowest, result_.quantizer.highest);
    }
    if (inputs_.gram != nullptr) result_.noise.insert(result_.noise.end(), fitted.errors.begin(), fitted.errors.end());
    return codes;
  }

  std::vector<std::int8_t> compensated(std::span<const float> rows, const Fitted& fitted, const Monitor& monitor) {
    const Layer layer{.kind = Layer::Kind::matmul, .outputs = rows.size() / width_, .inputs = width_};
    const WeightGrid grid{fitted.scales, fitted.zero_points, block_, result_.quantizer.lowest,
                          result_.quantizer.highest};
    Compensated rounded =
        round_compensated(layer, rows, grid, *inputs_.gram, 0, monitor.stop_token(), MeanError::rounded_off);
    for (std::size_t row = 0; row < layer.outputs; ++row)
      result_.noise.push_back(rounded.noise[row] + (rounded.bias_shifts[row] * rounded.bias_shifts[row]));
    return std::move(rounded.codes);
  }

  /// Puts `count` rows into an array that is laid out as the stored weight is.
  template <typename T>
  void store(const std::vector<T>& rows, T* stored, std::size_t first, std::size_t count) const {
    const std::size_t width = rows.size() / count;
    if (matrix_.transposed) {
      transpose(rows.data(), width, stored + first, matrix_.rows(), count, width);
    } else {
      std::ranges::copy(rows, stored + (first * width));
    }
  }

  const WeightMatrix& matrix_;
  const InputKnowledge& inputs_;
  bool compensates_;
  std::size_t width_, block_, blocks_;
  BlockGrid grid_;
  std::vector<float> importance_;
  RoundedWeight result_;
};

}  // namespace

RoundedWeight round_channels(const Graph& graph, Use reader, std::optional<int> axis, std::int32_t limit,
                             float least_scale) {
  const Node& node = graph.node(reader.node);
  const Tensor& constant = *graph.constant(node.input(reader.input));
  Quantizer quantizer{.kind = QuantizerKind::weight,
                      .type = DataType::int8,
                      .granularity = axis ? Granularity::channel : Granularity::tensor,
                      .axis = axis.value_or(0),
                      .symmetric = true,
                      .lowest = -limit,
                      .highest = limit};
  quantizer.scales.assign(axis ? constant.shape()[*axis] : 1, least_scale);
  quantizer.zero_points.resize(quantizer.scales.size());
  const std::vector<float> values = to_floats(constant);
  sum_of_squares(values, node);
  const std::size_t run = axis ? element_count(std::span(constant.shape()).subspan(*axis + 1)) : values.size();
  for (std::size_t index = 0; index < values.size() / run; ++index) {
    const Extremes found = extremes_of(std::span(values).subspan(index * run, run));
    float& scale = quantizer.scales[index % quantizer.scales.size()];
    scale = std::max(scale, std::max(-found.low, found.high) / static_cast<float>(limit));
  }
  Tensor codes = nearest_codes(constant, quantizer);
  return {std::move(quantizer), std::move(codes)};
}

RoundedWeight round_weight(const Graph& graph, const StoredWeight& weight, const RoundingSettings& settings,
                           const InputKnowledge& inputs, const Monitor& monitor) {
  const Use reader = weight.readers.front();
  RoundedWeight rounded;
  if (weight.matrix && weight.format.granularity != Granularity::tensor) {
    rounded = MatrixRounder(*weight.matrix, weight.format, settings, inputs).round(graph.node(reader.node), monitor);
  } else {
    const std::optional<Layer> layer = layer_of(graph, reader.node);
    const int axis = layer ? layer->weight_axis : 1;
    rounded = round_channels(graph, reader,
                             weight.format.granularity == Granularity::channel ? std::optional(axis) : std::nullopt,
                             127, settings.least_scale);
  }
  if (settings.spill) rounded.codes = spilled(rounded.codes);
  return rounded;
}

double rounding_error(std::span<const float> rows, std::span<const float> importance, const StorageFormat& format) {
  const Fitted fitted = fit(rows, importance, block_of(format, importance.size()), grid_of(format, true, 1e-30F));
  return std::accumulate(fitted.errors.begin(), fitted.errors.end(), 0.0);
}

}  // namespace octile
