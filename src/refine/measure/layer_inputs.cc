#include "refine/measure/layer_inputs.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "plan/weight_formats.h"
#include "refine/equalise/awq.h"

namespace octile {
namespace {

constexpr std::size_t kMostRowsOfCall = 4096, kRowsToScaleBy = 2048, kHessianBlock = 4096;
constexpr float kMostOverMedian = 9;  // in a row's squared length

Layer layer_of_width(std::size_t width) {
  return {.kind = Layer::Kind::matmul, .input_axis = -1, .output_axis = -1, .outputs = 1, .inputs = width};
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

LayerInputs::LayerInputs(const Node& reader, std::size_t width, std::vector<ScaledMatrix> weights)
    : reader_(reader), width_(width), weights_(std::move(weights)) {}

std::size_t LayerInputs::bytes(std::size_t width) {
  return Hessian::bytes(layer_of_width(width), kHessianBlock) + (kRowsToScaleBy * width * sizeof(float));
}

void LayerInputs::add(std::vector<float> rows) {
  if (hessian_) return add_to_hessian(rows);
  waiting_.insert(waiting_.end(), rows.begin(), rows.end());
  if (waiting_.size() >= kRowsToScaleBy * width_) settle();
}

void LayerInputs::finish() {
  if (!waiting_.empty()) settle();
}

void LayerInputs::settle() {
  if (!weights_.empty()) factors_ = awq_factors(weights_, waiting_);
  hessian_.emplace(layer_of_width(width_), kHessianBlock, kLargestBlock);
  add_to_hessian(waiting_);
  waiting_ = std::vector<float>();
}

void LayerInputs::add_to_hessian(std::span<float> rows) {
  const std::size_t count = rows.size() / width_;
  if (count == 0 || !hessian_) return;
  std::vector<float> inverses = factors_;
  for (float& each : inverses) each = 1 / each;
  for (std::size_t at = 0; at < rows.size() && !inverses.empty(); at += width_) {
    for (std::size_t i = 0; i < width_; ++i) rows[at + i] *= inverses[i];
  }
  hessian_->add(reader_, rows, Shape{static_cast<std::int64_t>(count), static_cast<std::int64_t>(width_)}, count, 0);
}

}  // namespace octile
