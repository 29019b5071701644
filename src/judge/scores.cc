#include "judge/scores.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace octile::judging {
namespace {

/// Added before a logarithm: what happens to smaller probabilities changes no answer.
constexpr float kLeastProbability = 1e-4F;
/// A logit this far below the largest was masked out.
constexpr float kMaskedGap = 1e4F;
/// A map has so many positions that an even spread of them gives the same loss.
constexpr std::size_t kMostScoresRead = 1 << 16, kLeastPositionsRead = 256;
constexpr double kSumTolerance = 0.02;

struct Spreads {
  double noise = 0, signal = 0;
};

/// The weights are a softmax at the temperature of the logits' own deviation.
Spreads leading_spreads(std::span<const float> reference, std::span<const float> measured) {
  const float top = std::ranges::max(reference);
  double count = 0, sum = 0, squares = 0;
  for (const float logit : reference) {
    const double gap = logit - top;
    if (!(gap > -kMaskedGap)) continue;
    count += 1;
    sum += gap;
    squares += gap * gap;
  }
  if (count == 0) return {};
  const double deviation = std::sqrt(std::max(squares / count - sum * sum / (count * count), 1e-30));
  double total = 0, gaps = 0, gap_squares = 0, errors = 0, error_squares = 0;
  for (std::size_t i = 0; i < reference.size(); ++i) {
    const double gap = reference[i] - top, error = measured[i] - reference[i];
    if (!(gap > -kMaskedGap)) continue;
    const double weight = std::exp(static_cast<float>(gap / deviation));
    total += weight;
    gaps += weight * gap;
    gap_squares += weight * gap * gap;
    errors += weight * error;
    error_squares += weight * error * error;
  }
  return {std::abs(error_squares - errors * errors / total) / total, (gap_squares - gaps * gaps / total) / total};
}

/// The means over positions.
Spreads spreads_of(const ScoreHead& head, const Outputs& reference, const Outputs& measured,
                   const std::vector<bool>& used) {
  const ScoreRows expected(head, reference), got(head, measured);
  const std::size_t affordable = std::max(kMostScoresRead / head.classes(), kLeastPositionsRead);
  // An odd step does not keep to the same columns of a map whose width is even.
  const std::size_t step = (expected.size() / affordable) | 1;
  std::vector<float> a, b;
  Spreads sums;
  double count = 0;
  for (std::size_t position = 0; position < expected.size(); position += step) {
    if (position < used.size() && !used[position]) continue;
    expected.read_logits(position, a);
    got.read_logits(position, b);
    const Spreads one = leading_spreads(a, b);
    sums = {sums.noise + one.noise, sums.signal + one.signal};
    count += 1;
  }
  return count > 0 ? Spreads{sums.noise / count, sums.signal / count} : sums;
}

/// Whether `holds` is true of the logits at a few positions of each sample.
template <typename Holds>
bool at_sampled_positions(const Clues& clues, ScoreHead head, Holds holds) {
  head.form = ScoreHead::Form::logits;
  std::vector<float> row;
  for (const Outputs& outputs : clues.references) {
    const ScoreRows rows(head, outputs);
    for (std::size_t position = 0; position < rows.size(); position += rows.size() / 64 + 1) {
      rows.read_logits(position, row);
      if (!holds(row)) return false;
    }
  }
  return true;
}

bool sums_to_one(std::span<const float> row) {
  return std::ranges::min(row) >= 0 && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < kSumTolerance;
}

}  // namespace

std::optional<ScoreHead> score_head(const Clues& clues, std::size_t output, int axis) {
  if (axis >= 0 && !clues.keeps_size(output, axis)) return std::nullopt;
  const Shape& shape = clues.shape(output);
  ScoreHead head{.output = output, .rank = shape.size(), .axis = axis, .width = axis < 0 ? 1 : shape[axis]};
  const auto within_one = [&](const Outputs& outputs) {
    return std::ranges::all_of(outputs[output].values<float>(), [](float value) { return value >= 0 && value <= 1; });
  };
  const bool squashed =
      is_any_of(clues.origin(output), {"Sigmoid", "HardSigmoid"}) || (head.width == 1 && !clues.is_linear(output));
  if ((squashed && std::ranges::all_of(clues.references, within_one)) ||
      (head.width > 1 && at_sampled_positions(clues, head, sums_to_one))) {
    head.form = ScoreHead::Form::probabilities;
  }
  for (const Outputs& outputs : clues.references)
    head.usual_signal += spreads_of(head, outputs, outputs, {}).signal / static_cast<double>(clues.references.size());
  return head;
}

ScoreHead label_head(const Clues& clues, std::size_t output) {
  return {.output = output, .rank = clues.shape(output).size(), .form = ScoreHead::Form::labels};
}

ScoreRows::ScoreRows(const ScoreHead& head, const Outputs& outputs)
    : values_(outputs[head.output].values<float>()), form_(head.form), width_(static_cast<std::size_t>(head.width)) {
  if (head.axis >= 0) inner_ = element_count(std::span(outputs[head.output].shape()).subspan(head.axis + 1));
}

int ScoreRows::best(std::size_t position) const {
  const float* scores = start(position);
  if (std::isnan(*scores)) return -1;
  if (form_ == ScoreHead::Form::labels) return static_cast<int>(std::clamp(*scores, -1e9F, 1e9F));
  if (width_ == 1) return *scores > (form_ == ScoreHead::Form::probabilities ? 0.5F : 0.0F) ? 1 : 0;
  std::size_t best = 0;
  for (std::size_t i = 1; i < width_; ++i) {
    if (std::isnan(scores[i * inner_])) return -1;
    if (scores[i * inner_] > scores[best * inner_]) best = i;
  }
  return static_cast<int>(best);
}

void ScoreRows::read_logits(std::size_t position, std::vector<float>& logits) const {
  const float* scores = start(position);
  const bool probabilities = form_ == ScoreHead::Form::probabilities;
  logits.resize(width_);
  for (std::size_t i = 0; i < width_; ++i) logits[i] = scores[i * inner_];
  if (width_ == 1) logits.insert(logits.begin(), probabilities ? 1 - *scores : 0);
  if (!probabilities) return;
  for (float& value : logits) value = std::log(std::max(value, 0.0F) + kLeastProbability);
}

double score_loss(const ScoreHead& head, const Trial& trial, const std::vector<bool>& used) {
  if (head.form != ScoreHead::Form::labels) {
    const Spreads spreads = spreads_of(head, trial.reference, trial.measured, used);
    return steady_ratio(spreads.noise, spreads.signal, head.usual_signal);
  }
  const ScoreRows expected(head, trial.reference), got(head, trial.measured);
  double changed = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) changed += expected.best(i) != got.best(i) ? 1 : 0;
  return changed == 0 ? 0 : kLossOfOneChange * changed / static_cast<double>(expected.size());
}

bool is_distribution(const Clues& clues, const ScoreHead& head) {
  if (head.width == 1) return false;
  return at_sampled_positions(clues, head, sums_to_one) ||
         at_sampled_positions(clues, head, [](std::vector<float> row) {
           for (float& value : row) value = std::exp(value);
           return sums_to_one(row);
         });
}

}  // namespace octile::judging
