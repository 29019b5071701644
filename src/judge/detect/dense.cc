#include "judge/detect/dense.h"

#include <algorithm>
#include <cmath>

namespace octile::judging {
namespace {

/// A candidate that both models rate below this adds nothing to the loss.
constexpr double kNegligibleScore = 0.002;
/// NMS is given this many candidates for each detection that is wanted.
constexpr std::size_t kCandidatesForEach = 30;

/// One image's candidates.
class Candidates {
 public:
  Candidates(const DenseHead& head, const Outputs& outputs, const Frame& frame)
      : head_(head),
        size_(frame.size),
        boxes_(head.boxes, outputs, frame.index, frame.count),
        scores_(head.scores, outputs, frame.index, frame.count) {
    if (head.objectness.count > 0) objectness_ = Table(head.objectness, outputs, frame.index, frame.count);
    if (head.extras.count > 0) extras = Table(head.extras, outputs, frame.index, frame.count);
    if (head.activation != DenseHead::Activation::none) activate();
  }
  Candidates(const Candidates&) = delete;
  Candidates& operator=(const Candidates&) = delete;

  std::int64_t size() const { return std::min(boxes_.rows, scores_.rows); }
  /// No score of the candidate is higher.
  float objectness(std::int64_t row) const { return objectness_.rows > 0 ? objectness_.at(row, 0) : 1; }
  float class_score(std::int64_t row, int label) const { return scores_.at(row, label); }

  Box box(std::int64_t row) const {
    if (!head_.cell_offsets) return read_box(boxes_, row, head_.form, size_);
    const GridCell cell = grid_cell(size_, boxes_.rows, row).value_or(GridCell{.stride = 1});
    const auto half = [&](int column) { return std::exp(std::clamp<double>(boxes_.at(row, column), -20, 20)) / 2; };
    const double x = boxes_.at(row, 0) + 1.0 * cell.x, y = boxes_.at(row, 1) + 1.0 * cell.y;
    const double across = 1.0 * cell.stride / size_.width, down = 1.0 * cell.stride / size_.height;
    return {(x - half(2)) * across, (y - half(3)) * down, (x + half(2)) * across, (y + half(3)) * down};
  }

  Table extras;

 private:
  void activate() {
    const std::int64_t width = scores_.columns;
    probabilities_.resize(scores_.rows * width);
    for (std::int64_t row = 0; row < scores_.rows; ++row) {
      const std::span<float> out = std::span(probabilities_).subspan(row * width, width);
      for (std::int64_t i = 0; i < width; ++i) out[i] = scores_.at(row, i);
      if (head_.activation == DenseHead::Activation::sigmoid) {
        for (float& value : out) value = 1 / (1 + std::exp(-value));
        continue;
      }
      const float top = std::ranges::max(out);
      float sum = 0;
      for (float& value : out) sum += value = std::exp(value - top);
      for (float& value : out) value /= sum;
    }
    scores_.values = probabilities_.data();
    scores_.row_step = width;
    scores_.column_step = 1;
  }

  const DenseHead& head_;
  ImageSize size_;
  Table boxes_, scores_, objectness_;
  std::vector<float> probabilities_;
};

double extras_error(const Table& reference, const Table& measured, std::int64_t row) {
  double noise = 0, signal = 0;
  for (std::int64_t column = 0; column < reference.columns; ++column) {
    const double value = reference.at(row, column), error = value - measured.at(row, column);
    noise += error * error;
    signal += value * value;
  }
  return noise == 0 || !std::isfinite(signal) ? 0 : std::fmin(noise / signal, 1.0);
}

class DenseLayout final : public DetectorLayout {
 public:
  explicit DenseLayout(DenseHead head) : head_(std::move(head)) {}

  int classes() const override { return static_cast<int>(head_.scores.count); }
  bool starts_with_background() const override { return head_.background == 0; }

  std::vector<Claim> claims() const override {
    std::vector<Claim> claims = {head_.boxes.claim()};
    claims.front().parts = head_.parts;
    if (head_.scores.output != head_.boxes.output) claims.push_back(head_.scores.claim());
    return claims;
  }

  std::vector<Detection> detections(const Outputs& outputs, const Frame& frame, Cutoff cutoff) const override {
    const Candidates candidates(head_, outputs, frame);
    const std::size_t most = head_.one_for_each_object ? cutoff.most : cutoff.most * kCandidatesForEach;
    const int labels = classes();
    std::vector<Detection> found;
    float least = cutoff.least_score;
    for (std::int64_t row = 0; row < candidates.size(); ++row) {
      const float objectness = candidates.objectness(row);
      for (int label = 0; label < labels && objectness > least; ++label) {
        const float score = objectness * candidates.class_score(row, label);
        if (score > least && label != head_.background) found.push_back({candidates.box(row), score, label});
      }
      if (found.size() < 2 * most) continue;
      keep_surest(found, most);
      least = found.back().score;
    }
    keep_surest(found, most);
    return head_.one_for_each_object ? found : suppress_overlaps(found, cutoff.most);
  }

  std::optional<DetectionErrors> errors(const Trial& trial, const Frame& frame) const override {
    if (head_.one_for_each_object) return std::nullopt;
    const Candidates expected(head_, trial.reference, frame), got(head_, trial.measured, frame);
    const int labels = classes();
    DetectionErrors errors;
    for (std::int64_t row = 0; row < expected.size(); ++row) {
      const float own = expected.objectness(row), other = got.objectness(row);
      if (own < kNegligibleScore && other < kNegligibleScore) continue;
      double weight = 0;
      for (int label = 0; label < labels; ++label) {
        const float a = own * expected.class_score(row, label), b = other * got.class_score(row, label);
        if ((a < kNegligibleScore && b < kNegligibleScore) || label == head_.background || std::isnan(a)) continue;
        errors.noise += score_weight(a - b, std::abs(a + b) / 2);
        weight += score_weight(a, std::abs(a));
      }
      if (weight == 0) continue;
      errors.signal += weight;
      errors.noise +=
          weight * (box_shift(expected.box(row), got.box(row)) + extras_error(expected.extras, got.extras, row));
    }
    return errors;
  }

 private:
  DenseHead head_;
};

}  // namespace

SharedLayout dense_layout(DenseHead head) { return std::make_shared<DenseLayout>(std::move(head)); }

std::optional<GridCell> grid_cell(ImageSize image, std::int64_t candidates, std::int64_t index) {
  std::optional<GridCell> cell;
  std::int64_t first = 0;
  for (int stride = 8; stride <= 64; stride *= 2) {
    const std::int64_t across = (image.width + stride - 1) / stride, down = (image.height + stride - 1) / stride;
    if (index >= first && index < first + across * down)
      cell = {static_cast<int>((index - first) % across), static_cast<int>((index - first) / across), stride};
    first += across * down;
    if (stride >= 32 && first == candidates) return cell;
  }
  return std::nullopt;
}

}  // namespace octile::judging
