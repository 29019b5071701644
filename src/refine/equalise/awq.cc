#include "refine/equalise/awq.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <ranges>

#include "graph/operators.h"

namespace octile {
namespace {

constexpr float kMostFactor = 32;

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
  FactorSearch(std::span<const ScaledMatrix> weights, std::vector<float> input_powers)
      : weights_(weights), input_powers_(std::move(input_powers)), weight_powers_(input_powers_.size()) {
    for (const ScaledMatrix& weight : weights) {
      const std::vector<float> own = column_powers(rows_.emplace_back(some_rows(weight.matrix)), width());
      for (std::size_t i = 0; i < width(); ++i) weight_powers_[i] += own[i];
    }
  }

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
      const Scales fitted = weights_[index].format.fit(rows, importance, {.search = true});
      found.push_back(std::accumulate(fitted.errors.begin(), fitted.errors.end(), 0.0));
    }
    return found;
  }

  std::span<const ScaledMatrix> weights_;
  std::vector<float> input_powers_, weight_powers_;
  std::vector<std::vector<float>> rows_;
};

ChannelEdit dividing_by(std::span<const float> factors) {
  ChannelEdit edit{.axis = -1, .factors = {factors.begin(), factors.end()}};
  for (float& factor : edit.factors) factor = 1 / factor;
  return edit;
}

}  // namespace

float median(std::vector<float> values) {
  const auto middle = values.begin() + (std::ssize(values) / 2);
  std::ranges::nth_element(values, middle);
  return *middle;
}

std::vector<float> awq_factors(std::span<const ScaledMatrix> weights, std::span<const float> input_rows) {
  return FactorSearch(weights, column_powers(input_rows, weights.front().matrix.width())).best();
}

bool can_scale_columns(const Graph& graph, std::span<const Use> readers) {
  if (readers.size() != 2 || readers.front().input != 0) return readers.size() == 1;
  const Node& lookup = graph.node(readers.front().node);
  const Value& rows = graph.value(lookup.output());
  return !rows.is_output() && !rows.uses().empty() &&
         std::ranges::all_of(rows.uses(), [&](Use use) { return graph.node(use.node).block() == lookup.block(); });
}

ChannelEdit lookup_edit(const Graph& graph, NodeId lookup, std::span<const float> factors) {
  ChannelEdit edit = dividing_by(factors);
  for (const Use use : graph.value(graph.node(lookup).output()).uses())
    edit.readers.push_back({graph.node(use.node).name(), use.input});
  return edit;
}

std::vector<ChannelEdit> input_edits(const Graph& graph, std::span<const Use> readers, std::span<const float> factors) {
  const ChannelEdit edit = dividing_by(factors);
  const ValueId id = graph.node(readers.front().node).input(0);
  const Node* maker = graph.producer(id);
  const bool own = maker != nullptr && !maker->frozen && maker->output() == id && !graph.value(id).is_output() &&
                   graph.value(id).uses().size() == readers.size();
  const std::vector<int> gains = own ? gain_inputs(graph, *maker) : std::vector<int>();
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
