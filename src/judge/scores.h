#pragma once

// Class scores along one axis of an output, as classifiers, segmenters and CTC heads give them.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "judge/task_judge.h"

namespace octile::judging {

struct ScoreHead {
  enum class Form { logits, probabilities, labels };

  Claim claim() const { return {.output = output, .rank = rank, .axis = axis, .size = width}; }
  /// A single score stands for two classes.
  std::size_t classes() const { return width == 1 ? 2 : static_cast<std::size_t>(width); }

  std::size_t output = 0, rank = 0;
  int axis = -1;  ///< none for labels, and for single scores that have no axis of their own
  std::int64_t width = 1;
  Form form = Form::logits;
  double usual_signal = 0;
};

/// Nothing if the axis changes its size between samples.
std::optional<ScoreHead> score_head(const Clues& clues, std::size_t output, int axis);
ScoreHead label_head(const Clues& clues, std::size_t output);

/// A head's scores in one sample. Positions run over all the other axes, in order.
class ScoreRows {
 public:
  ScoreRows(const ScoreHead& head, const Outputs& outputs);

  std::size_t size() const { return values_.size() / width_; }
  /// -1 where a score is NaN.
  int best(std::size_t position) const;
  /// Probabilities become their logarithms. Not for labels.
  void read_logits(std::size_t position, std::vector<float>& logits) const;

 private:
  const float* start(std::size_t position) const {
    return values_.data() + position / inner_ * inner_ * width_ + position % inner_;
  }

  std::span<const float> values_;
  ScoreHead::Form form_;
  std::size_t width_, inner_ = 1;
};

/// The error of the logits about their mean, weighted towards the leading classes, over the logits' own spread. Unlike
/// KL divergence, it learns as much from a sure sample as from a close call. `used` may be empty, for all positions.
double score_loss(const ScoreHead& head, const Trial& trial, const std::vector<bool>& used = {});

/// Whether the scores are probabilities that sum to 1, or the logarithms of such.
bool is_distribution(const Clues& clues, const ScoreHead& head);

}  // namespace octile::judging
