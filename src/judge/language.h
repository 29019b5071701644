#pragma once

#include "judge/task_judge.h"

namespace octile::judging {

/// Scores every token of a vocabulary at each position.
class LanguageModel final : public TaskJudge {
 public:
  /// Sums over a run of neighbouring positions.
  struct Passage {
    double tokens = 0, agreeing = 0, nats = 0;
    /// Of the positions whose next token the sample holds: their count, and each model's negative log-likelihood.
    double predicted = 0, float_surprise = 0, surprise = 0;
  };

  LanguageModel(const Clues& clues, std::size_t output);

  Task task() const override { return Task::language; }
  std::vector<Claim> claims() const override { return {claim_}; }
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;
  Answer answer(const Trial& trial) const override;

  /// Long samples are cut up, so that a few of them still give an interval.
  std::vector<Passage> passages(const Trial& trial) const;
  /// False for a masked model, and where the tokens are not an input. Perplexity means nothing then.
  bool predicts_next_token() const { return predicts_next_token_; }
  const InputForm& inputs() const { return inputs_; }

 private:
  Claim claim_;
  InputForm inputs_;
  bool predicts_next_token_ = false;
};

SharedTaskJudge find_language_model(const Clues& clues);

}  // namespace octile::judging
