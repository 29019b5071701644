#include "refine/equalise/awq.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

namespace octile {
namespace {

constexpr std::size_t kMostRowsOfCall = 4096, kRowsToScaleBy = 2048, kGramBlock = 4096;
constexpr float kMostOverMedian = 9;  // in a row's squared length
constexpr float kMostFactor = 32;

Layer layer_of_width(std::size_t width) {
  return {.kind = Layer::Kind::matmul, .input_axis = -1, .output_axis = -1, .outputs = 1, .inputs = width};
}

float median(std::vector<float> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

/// Of each column, as shares of their mean, and never close to 0.
std::vector<float> column_powers(std::span<const float> rows, std::size_t width) {
  std::vector<double> sums(width);
  for (std::size_t at = 0; at < rows.size(); at += width) {
    for (std::size_t i = 0; i < width; ++i) sums[i] += double{rows[at + i]} * rows[at + i];
  }
  const double mean = std::reduce(sums.begin(), sums.end()) / static_cast<double>(width);
  std::vector<float> powers(width, 1);
  for (std::size_t i = 0; i < width && mean > 0 && std::isfinite(mean); ++i)
    powers[i] = static_cast<float>((sums[i] / mean) + 0.01);
  return powers;
}

/// A few runs of rows, spread over the matrix.
std::vector<float> some_rows(const WeightMatrix& matrix) {
  constexpr std::size_t kRuns = 4, kRun = 32;
  if (matrix.rows() <= kRuns * kRun) return matrix.read(0, matrix.rows());
  std::vector<float> rows;
  for (std::size_t run = 0; run < kRuns; ++run) {
    const std::vector<float> more = matrix.read(run * (matrix.rows() / kRuns), kRun);
    rows.insert(rows.end(), more.begin(), more.end());
  }
  return rows;
}

/// Tries factors of the form input^a / weight^b, which trade the busy inputs' errors against the quiet ones'.
class FactorSearch {
 public:
  FactorSearch(std::span<const StoredWeight* const> weights, std::vector<float> input_powers)
      : weights_(weights), input_powers_(std::move(input_powers)), weight_powers_(input_powers_.size()) {
    for (const StoredWeight* weight : weights) {
      const std::vector<float> own = column_powers(rows_.emplace_back(some_rows(*weight->matrix)), width());
      for (std::size_t i = 0; i < width(); ++i) weight_powers_[i] += own[i];
    }
  }

  /// Empty unless scaling is clearly better.
  std::vector<float> best() const {
    constexpr std::array<std::pair<float, float>, 5> kExponents = {
        {{0.2F, 0.2F}, {0.35F, 0.15F}, {0.35F, 0.35F}, {0.5F, 0.25F}, {0.5F, 0.5F}}};
    const std::vector<double> plain = errors(std::vector<float>(width(), 1));
    double least = 0.95 * static_cast<double>(plain.size());
    std::vector<float> chosen;
    for (const auto& [a, b] : kExponents) {
      std::vector<float> factors = factors_for(a, b);
      const std::vector<double> scaled = errors(factors);
      const double total = std::inner_product(scaled.begin(), scaled.end(), plain.begin(), 0.0, std::plus(),
                                              [](double own, double base) { return base > 0 ? own / base : 1; });
      if (!(total < least)) continue;
      least = total;
      chosen = std::move(factors);
    }
    return chosen;
  }

 private:
  std::size_t width() const { return input_powers_.size(); }

  std::vector<float> factors_for(float a, float b) const {
    std::vector<float> factors(width());
    for (std::size_t i = 0; i < width(); ++i)
      factors[i] = std::pow(input_powers_[i], a / 2) / std::pow(weight_powers_[i], b / 2);
    const float usual = median(factors);
    for (float& factor : factors) factor = std::clamp(factor / usual, 1 / kMostFactor, kMostFactor);
    return factors;
  }

  std::vector<double> errors(const std::vector<float>& factors) const {
    std::vector<float> importance(width());
    for (std::size_t i = 0; i < width(); ++i) importance[i] = input_powers_[i] / (factors[i] * factors[i]);
    std::vector<double> found;
    for (std::size_t index = 0; index < rows_.size(); ++index) {
      std::vector<float> rows = rows_[index];
      for (std::size_t at = 0; at < rows.size(); at += width()) {
        for (std::size_t i = 0; i < width(); ++i) rows[at + i] *= factors[i];
      }
      found.push_back(rounding_error(rows, importance, weights_[index]->format));
    }
    return found;
  }

  std::span<const StoredWeight* const> weights_;
  std::vector<float> input_powers_, weight_powers_;
  std::vector<std::vector<float>> rows_;
};

/// The inputs of the node that scale its output's channels, if scaling all of them scales that output alone.
std::vector<int> gains_of(const Graph& graph, const Node& node) {
  if (node.is("Mul")) return {graph.constant(node.input(0)) != nullptr ? 0 : 1};
  if (node.is("LayerNormalization")) return node.input(2) == kNone ? std::vector{1} : std::vector{1, 2};
  if (node.is("RMSNormalization") || node.is("SimplifiedLayerNormalization")) return {1};
  if (node.domain == "com.microsoft" && node.op == "SkipSimplifiedLayerNormalization") return {2};
  return {};
}

}  // namespace

std::vector<float> tempered_rows(const Activation& activation, std::size_t width) {
  const std::size_t all = activation.values.size() / width, count = std::min(all, kMostRowsOfCall);
  std::vector<float> rows, powers;
  rows.reserve(count * width);
  for (std::size_t i = 0; i < count; ++i) {
    const std::span<const float> row = activation.values.subspan(i * all / count * width, width);
    const float power = std::transform_reduce(row.begin(), row.end(), row.begin(), 0.0F);
    if (!std::isfinite(power) || power == 0) continue;
    rows.insert(rows.end(), row.begin(), row.end());
    powers.push_back(power);
  }
  if (powers.empty()) return rows;
  const float most = kMostOverMedian * median(powers);
  for (std::size_t i = 0; i < powers.size(); ++i) {
    if (powers[i] <= most) continue;
    const float factor = std::sqrt(most / powers[i]);
    for (float& value : std::span(rows).subspan(i * width, width)) value *= factor;
  }
  return rows;
}

LayerInputs::LayerInputs(const Node& reader, std::size_t width, std::vector<const StoredWeight*> weights)
    : reader_(reader), width_(width), weights_(std::move(weights)) {}

std::size_t LayerInputs::bytes(std::size_t width) {
  return Gram::bytes(layer_of_width(width), kGramBlock) + (kRowsToScaleBy * width * sizeof(float));
}

void LayerInputs::add(std::vector<float> rows) {
  if (gram_) return add_to_gram(rows);
  waiting_.insert(waiting_.end(), rows.begin(), rows.end());
  if (waiting_.size() >= kRowsToScaleBy * width_) settle();
}

InputKnowledge LayerInputs::finish() {
  if (!waiting_.empty()) settle();
  return {factors_, gram_ ? &*gram_ : nullptr};
}

void LayerInputs::settle() {
  if (!weights_.empty()) factors_ = FactorSearch(weights_, column_powers(waiting_, width_)).best();
  gram_.emplace(layer_of_width(width_), kGramBlock);
  add_to_gram(waiting_);
  waiting_ = std::vector<float>();
}

void LayerInputs::add_to_gram(std::span<float> rows) {
  const std::size_t count = rows.size() / width_;
  if (count == 0 || !gram_) return;
  std::vector<float> inverses = factors_;
  for (float& each : inverses) each = 1 / each;
  for (std::size_t at = 0; at < rows.size() && !inverses.empty(); at += width_) {
    for (std::size_t i = 0; i < width_; ++i) rows[at + i] *= inverses[i];
  }
  gram_->add(reader_, rows, Shape{static_cast<std::int64_t>(count), static_cast<std::int64_t>(width_)}, count, 0);
}

std::vector<ChannelEdit> input_edits(const Graph& graph, std::span<const Use> readers, std::span<const float> factors) {
  ChannelEdit edit{.axis = -1, .factors = {factors.begin(), factors.end()}};
  for (float& factor : edit.factors) factor = 1 / factor;
  const ValueId id = graph.node(readers.front().node).input(0);
  const Node* maker = graph.producer(id);
  const bool own = maker != nullptr && !maker->frozen && maker->output() == id && !graph.value(id).is_output() &&
                   graph.value(id).uses().size() == readers.size();
  const std::vector<int> gains = own ? gains_of(graph, *maker) : std::vector<int>();
  const bool folds = !gains.empty() && std::ranges::all_of(gains, [&](int input) {
    const Tensor* gain = graph.constant(maker->input(input));
    return gain != nullptr && gain->type() == DataType::float32 && gain->size() == factors.size() &&
           gain->shape().back() == std::ssize(factors);
  });
  if (!folds) {
    // One body cannot see what another computes.
    std::map<BlockId, ChannelEdit> by_block;
    for (const Use reader : readers) {
      const Node& node = graph.node(reader.node);
      by_block.try_emplace(node.block(), edit).first->second.readers.push_back({node.name(), 0});
    }
    const auto edits = std::views::values(by_block);
    return {edits.begin(), edits.end()};
  }
  std::vector<ChannelEdit> edits(gains.size(), edit);
  for (std::size_t i = 0; i < gains.size(); ++i) edits[i].readers = {{maker->name(), gains[i]}};
  return edits;
}

}  // namespace octile
