#pragma once

#include "judge/scores.h"

namespace octile::judging {

/// Chooses a class for each sample, or for each of its tokens or slots, with one head or several.
class Classifier final : public TaskJudge {
 public:
  Classifier(const Clues& clues, std::vector<ScoreHead> heads)
      : heads_(std::move(heads)), inputs_(clues.inputs), names_(clues.class_names) {}

  Task task() const override { return Task::classify; }
  std::vector<Claim> claims() const override;
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;
  Answer answer(const Trial& trial) const override;

  const std::vector<ScoreHead>& heads() const { return heads_; }
  const InputForm& inputs() const { return inputs_; }
  /// Which positions are more than padding. Empty if all are.
  std::vector<bool> used_positions(const ScoreHead& head, const Trial& trial) const;

 private:
  std::vector<ScoreHead> heads_;
  InputForm inputs_;
  std::vector<std::string> names_;
};

/// Null unless the outputs are class scores or labels. So for every task's `find`.
SharedTaskJudge find_classifier(const Clues& clues);

}  // namespace octile::judging
