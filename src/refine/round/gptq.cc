// A row's rounding errors e add the variance e'He to its output, where H is the covariance of the inputs. With
// H = U'U, that is the sum over k of (U[k][k] e[k] + the sum over j > k of U[k][j] e[j])^2. So columns are rounded
// from last to first, each to the code that makes its own term least. This gives GPTQ's result without an inverse.

#include "refine/round/gptq.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numeric>
#include <tuple>

#include "base/fail.h"
#include "format/element.h"
#include "kernels/matrix.h"
#include "refine/measure/triangle.h"

namespace octile {
namespace {

constexpr double kDamping = 0.03;  // of the mean variance
/// Bounds the weight of the mean error, which would otherwise make the matrix too steep for floats.
constexpr double kMostMeanWeight = 1e4;
constexpr std::size_t kBatch = 16;

/// Few patches show correlations that are not there, and rounding by those is worse than taking the nearest code. This
/// is the factor that shrinks them: less for wide blocks, and where they hardly stand out from chance. The constants
/// gave the least error on held-out inputs of convolutions and transformer layers.
double trust_in_correlations(Triangle covariance, double patches) {
  double found = 0, possible = 0;
  for (std::size_t first = 0; first < covariance.size; first += kPanel) {
    const std::size_t columns = covariance.columns(first);
    std::array<double, kPanel> squares{};
    double variances = 0;
    for (std::size_t row = 0; row < first + columns; ++row) {
      const float* entries = &covariance.at(row, first);
      if (row >= first) possible += variances * entries[row - first];
      variances += covariance.at(row, row);
      for (std::size_t i = row < first ? 0 : row - first + 1; i < columns; ++i) {
        squares[i] += static_cast<double>(entries[i]) * entries[i];
      }
    }
    found += std::accumulate(squares.begin(), squares.end(), 0.0);
  }
  const double beyond_chance = possible > 0 ? (found / possible) - (3 / patches) : 0;
  const double doubt = beyond_chance > 0 ? std::clamp(0.007 / beyond_chance, 0.3, 3.0) : 3;
  return 1 / (1 + (doubt * static_cast<double>(covariance.size) / patches));
}

/// One block of one group's inputs, ready for rounding.
class FactoredBlock {
 public:
  FactoredBlock(const Hessian& hessian, float input_noise, MeanError mean_error)
      : hessian_(hessian),
        all_means_(hessian.means()),
        all_variances_(hessian.variances()),
        input_noise_(std::isfinite(input_noise) ? std::max(input_noise, 0.0F) : 0),
        mean_error_(mean_error) {}

  /// Runs of `together` columns stay next to each other.
  void load(std::size_t group, std::size_t block, std::size_t width, std::size_t together) {
    const auto [first, size] = hessian_.blocks()[block];
    const float* variances = &all_variances_[(group * width) + first];
    const float* means = &all_means_[(group * width) + first];
    const auto finite = [](float value) { return std::isfinite(value) ? value : 0; };
    order_.resize(size);
    std::iota(order_.begin(), order_.end(), 0);
    // The liveliest inputs go last, and so are rounded first, while most others can still make up for them.
    std::vector<float> liveliness((size + together - 1) / together);
    for (std::size_t i = 0; i < size; ++i)
      liveliness[i / together] = std::max(liveliness[i / together], finite(variances[i]));
    // A short run goes last too, so that all the others start at multiples of their length.
    if (size % together != 0) liveliness.back() = std::numeric_limits<float>::infinity();
    std::ranges::sort(order_, {}, [&](std::size_t i) {
      return std::tuple(liveliness[i / together], i / together, finite(variances[i]), i);
    });
    means_.resize(size);
    variances_.resize(size);
    for (std::size_t i = 0; i < size; ++i) {
      means_[i] = finite(means[order_[i]]);
      variances_[i] = finite(variances[order_[i]]);
    }
    storage_.resize(Triangle::floats(size));
    hessian_.covariance(group, block, order_, factor());
    compensates_ = steady() && factor_cholesky(factor());
    if (compensates_) return;
    std::ranges::fill(storage_, 0.0F);
    for (std::size_t i = 0; i < size; ++i) factor().at(i, i) = 1;
  }

  Triangle factor() { return {storage_.data(), order_.size()}; }
  std::span<const std::size_t> order() const { return order_; }
  std::span<const float> means() const { return means_; }
  std::span<const float> variances() const { return variances_; }

  /// The variance of an output's error, from sums over its columns: of `round_step`'s residuals, of the squared
  /// errors, of those times the variances, and of the errors times the means.
  double noise(double residuals, double squares, double uncorrelated, double mean) const {
    if (!compensates_) return uncorrelated;
    return std::max((unit_ * residuals) - (damping_ * squares) - (mean_weight_ * mean * mean), 0.0);
  }

 private:
  /// Shrinks and damps the covariance, and scales it to a diagonal of about 1. False if there is nothing to go by.
  bool steady() {
    const Triangle matrix = factor();
    const auto size = static_cast<double>(matrix.size), patches = static_cast<double>(hessian_.rows());
    const double variance = std::accumulate(variances_.begin(), variances_.end(), 0.0) / size;
    damping_ = (kDamping * variance) + input_noise_;
    unit_ = variance + damping_;
    if (!(unit_ > 1e-30) || patches < 2) return false;

    double steepness = 0;
    for (std::size_t i = 0; i < matrix.size; ++i) steepness += means_[i] * (means_[i] / (variances_[i] + damping_));
    mean_weight_ = mean_error_ == MeanError::to_bias ? 0 : kMostMeanWeight / std::max(steepness, kMostMeanWeight);
    const auto kept = static_cast<float>(trust_in_correlations(matrix, patches) / unit_);
    for (std::size_t first = 0; first < matrix.size; first += kPanel) {
      const std::size_t columns = matrix.columns(first);
      for (std::size_t row = 0; row < first + columns; ++row) {
        float* entries = &matrix.at(row, first);
        const auto mean = static_cast<float>(mean_weight_ * means_[row] / unit_);
        for (std::size_t i = 0; i < columns; ++i) entries[i] = (entries[i] * kept) + (mean * means_[first + i]);
      }
    }
    for (std::size_t i = 0; i < matrix.size; ++i) {
      matrix.at(i, i) = static_cast<float>((variances_[i] + damping_ + (mean_weight_ * means_[i] * means_[i])) / unit_);
    }
    return true;
  }

  const Hessian& hessian_;
  std::vector<float> all_means_, all_variances_;
  double input_noise_;
  MeanError mean_error_;

  std::vector<std::size_t> order_;
  std::vector<float> means_, variances_;  // in that order
  AlignedFloats storage_;
  bool compensates_ = false;
  double unit_ = 1, damping_ = 0, mean_weight_ = 0;
};

/// Rounds one block of up to `kPanel` rows. It holds them transposed, so that each vector lane follows one row.
class Tile {
 public:
  /// With `searched`, the grid has no scales yet.
  Tile(std::span<const float> rows, std::size_t width, const Grid& grid, const BlockGrid* searched)
      : rows_(rows),
        width_(width),
        grid_(grid),
        element_(element_of(grid.type)),
        searched_(searched),
        span_(grid.block == 0 ? width : grid.block),
        spans_((width + span_ - 1) / span_) {}

  std::size_t scales_in_row() const { return spans_; }

  void load(std::size_t first_row, std::size_t count, std::size_t first_column, std::span<const std::size_t> order) {
    first_row_ = first_row;
    count_ = count;
    stride_ = padded(count);
    first_span_ = first_column / span_;
    columns_.resize(order.size());
    span_of_.resize(order.size());
    errors_.assign(order.size() * stride_, 0);
    steps_.assign(errors_.size(), 0);
    for (std::size_t i = 0; i < order.size(); ++i) {
      columns_[i] = first_column + order[i];
      span_of_[i] = (columns_[i] / span_) - first_span_;
    }
    in_transposed_order([&](std::size_t i, std::size_t lane) {
      errors_[(i * stride_) + lane] = rows_[((first_row + lane) * width_) + columns_[i]];
    });
    load_grid(((first_column + order.size() - 1) / span_) - first_span_ + 1);
  }

  void round(Triangle factor) {
    residuals_.fill(0);
    const std::size_t stretch = searched_ != nullptr ? span_ : kBatch;
    for (std::size_t index = (factor.size + stretch - 1) / stretch; index-- > 0;) {
      const std::size_t top = index * stretch, bottom = std::min(top + stretch, factor.size);
      carry(factor, top, bottom - top, bottom, factor.size);
      if (searched_ != nullptr) choose_grid(factor, top, bottom);
      round_stretch(factor, top, bottom);
    }
  }

  void store(const FactoredBlock& block, GptqResult& result) {
    in_transposed_order([&](std::size_t i, std::size_t lane) {
      const float steps = steps_[(i * stride_) + lane];
      std::int8_t& code = result.codes[((first_row_ + lane) * width_) + columns_[i]];
      if (!element_.is_integer()) return element_.round({&steps, 1}, {}, reinterpret_cast<std::byte*>(&code));
      code = static_cast<std::int8_t>(grid_.lowest +
                                      static_cast<std::int32_t>(steps - least_[(span_of_[i] * stride_) + lane]));
    });
    if (searched_ != nullptr) store_grid(result.fitted);
    const auto means = column_sums(block.means().data(), 1);
    for (float& error : errors_) error *= error;
    const float one = 1;
    const auto squares = column_sums(&one, 0), uncorrelated = column_sums(block.variances().data(), 1);
    for (std::size_t lane = 0; lane < count_; ++lane) {
      result.bias_shifts[first_row_ + lane] += means[lane];
      result.noise[first_row_ + lane] +=
          static_cast<float>(block.noise(residuals_[lane], squares[lane], uncorrelated[lane], means[lane]));
    }
  }

 private:
  void round_stretch(Triangle factor, std::size_t first, std::size_t end) {
    for (std::size_t batch = (end - first + kBatch - 1) / kBatch; batch-- > 0;) {
      const std::size_t top = first + (batch * kBatch), bottom = std::min(top + kBatch, end);
      carry(factor, top, bottom - top, bottom, end);
      for (std::size_t i = bottom; i-- > top;) {
        carry(factor, i, 1, i + 1, bottom);
        const std::size_t grid = span_of_[i] * stride_;
        round_step({&errors_[i * stride_], &steps_[i * stride_], &scales_[grid], &least_[grid], &most_[grid],
                    residuals_.data(), factor.at(i, i), element_.spacing},
                   stride_);
      }
    }
  }

  void choose_grid(Triangle factor, std::size_t top, std::size_t bottom) {
    const std::size_t depth = bottom - top, grid = span_of_[top] * stride_;
    std::vector<float> own(depth * depth);
    for (std::size_t i = 0; i < depth; ++i) {
      for (std::size_t j = i; j < depth; ++j) own[(i * depth) + j] = factor.at(top + i, top + j);
    }
    std::array<float, kPanel> zero_points{};
    fit_pending_block({&errors_[top * stride_], &steps_[top * stride_], own.data(), depth, stride_}, *searched_,
                      &scales_[grid], zero_points.data());
    for (std::size_t lane = 0; lane < stride_; ++lane) {
      least_[grid + lane] = searched_->lowest - zero_points[lane];
      most_[grid + lane] = searched_->highest - zero_points[lane];
    }
  }

  void store_grid(Scales& fitted) const {
    for (std::size_t lane = 0; lane < count_; ++lane) {
      for (std::size_t span = 0; span < scales_.size() / stride_; ++span) {
        const std::size_t from = (span * stride_) + lane, to = ((first_row_ + lane) * spans_) + first_span_ + span;
        fitted.scales[to] = scales_[from];
        fitted.zero_points[to] = grid_.lowest - static_cast<std::int32_t>(least_[from]);
      }
    }
  }

  /// A few rows at a time, which keeps both sides of a transposition in the cache.
  template <typename Visit>
  void in_transposed_order(const Visit& visit) const {
    constexpr std::size_t kRows = 8;
    for (std::size_t first = 0; first < count_; first += kRows) {
      const std::size_t last = std::min(first + kRows, count_), size = columns_.size();
      for (std::size_t i = 0; i < size; ++i) {
        for (std::size_t lane = first; lane < last; ++lane) visit(i, lane);
      }
    }
  }

  void load_grid(std::size_t spans) {
    scales_.assign(spans * stride_, 1);
    least_.assign(scales_.size(), 0);
    most_.assign(scales_.size(), 0);
    for (std::size_t lane = 0; lane < count_ && searched_ == nullptr; ++lane) {
      for (std::size_t span = 0; span < spans; ++span) {
        const std::size_t from = ((first_row_ + lane) * spans_) + first_span_ + span, to = (span * stride_) + lane;
        const std::int32_t zero_point = grid_.zero_points.empty() ? 0 : grid_.zero_points[from];
        scales_[to] = grid_.scales[from];
        least_[to] = static_cast<float>(grid_.lowest - zero_point);
        most_[to] = static_cast<float>(grid_.highest - zero_point);
      }
    }
  }

  /// Passes the errors of columns [from, to) on to `count` columns from `first`.
  void carry(Triangle factor, std::size_t first, std::size_t count, std::size_t from, std::size_t to) {
    for (std::size_t panel = from / kPanel * kPanel; from < to; from = panel += kPanel) {
      multiply_add(&steps_[first * stride_], 1, {&factor.at(first, from), factor.stride(panel), 1},
                   &errors_[from * stride_], {count, stride_, std::min(panel + kPanel, to) - from});
    }
  }

  std::array<float, kPanel> column_sums(const float* weights, std::size_t weight_stride) const {
    std::array<float, kPanel> sums{};
    multiply_add(sums.data(), 1, {weights, 0, weight_stride}, errors_.data(), {1, stride_, columns_.size()});
    return sums;
  }

  std::span<const float> rows_;
  std::size_t width_;
  const Grid& grid_;
  const Element& element_;
  const BlockGrid* searched_;
  std::size_t span_, spans_;  // columns that share a scale, and such runs in a row

  std::size_t first_row_ = 0, count_ = 0, stride_ = 0, first_span_ = 0;
  std::vector<std::size_t> columns_, span_of_;
  AlignedFloats errors_, steps_;  // see RoundingStep's `weights` and `carried`
  AlignedFloats scales_, least_, most_;
  std::array<float, kPanel> residuals_{};
};

GptqResult round_tiles(const Layer& layer, Tile& tile, FactoredBlock& factored, const Hessian& hessian,
                       std::size_t together, Scales fitted, const std::stop_token& stop) {
  const std::size_t width = layer.width(), outputs = layer.outputs / layer.groups;
  GptqResult result{std::vector<std::int8_t>(layer.outputs * width), std::vector<float>(layer.outputs),
                    std::vector<float>(layer.outputs), std::move(fitted)};
  for (std::size_t group = 0; group < layer.groups; ++group) {
    for (std::size_t block = 0; block < hessian.blocks().size(); ++block) {
      factored.load(group, block, width, together);
      for (std::size_t done = 0; done < outputs; done += kPanel) {
        if (stop.stop_requested()) throw Error(ErrorKind::interrupted, "interrupted");
        tile.load((group * outputs) + done, std::min(kPanel, outputs - done), hessian.blocks()[block].first,
                  factored.order());
        tile.round(factored.factor());
        tile.store(factored, result);
      }
    }
  }
  return result;
}

}  // namespace

GptqResult round_by_gptq(const Layer& layer, std::span<const float> rows, const Grid& grid, const Hessian& hessian,
                         float input_noise, const std::stop_token& stop, MeanError mean_error) {
  Tile tile(rows, layer.width(), grid, nullptr);
  if (rows.size() != layer.outputs * layer.width() || grid.scales.size() != layer.outputs * tile.scales_in_row() ||
      (!grid.zero_points.empty() && grid.zero_points.size() != grid.scales.size()) || !hessian.fits(layer)) {
    fail_internal("the weights, grid or inputs given for rounding do not fit their layer");
  }
  FactoredBlock factored(hessian, input_noise, mean_error);
  return round_tiles(layer, tile, factored, hessian, 1, {}, stop);
}

GptqResult fit_by_gptq(const Layer& layer, std::span<const float> rows, const BlockGrid& grid, std::size_t block,
                       const Hessian& hessian, const std::stop_token& stop, DataType type) {
  const auto is_aligned = [&](const Hessian::Block& each) { return each.first % block == 0; };
  if (rows.size() != layer.outputs * layer.width() || !hessian.fits(layer) ||
      !std::ranges::all_of(hessian.blocks(), is_aligned)) {
    fail_internal("the weights, blocks or inputs given for rounding do not fit their layer");
  }
  const Grid unfitted{.block = block,
                      .lowest = static_cast<std::int32_t>(grid.lowest),
                      .highest = static_cast<std::int32_t>(grid.highest),
                      .type = type};
  Tile tile(rows, layer.width(), unfitted, &grid);
  FactoredBlock factored(hessian, 0, MeanError::rounded_off);
  const std::size_t count = layer.outputs * tile.scales_in_row();
  return round_tiles(layer, tile, factored, hessian, block,
                     {std::vector<float>(count), std::vector<std::int32_t>(count)}, stop);
}

}  // namespace octile
