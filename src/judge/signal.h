#pragma once

#include "judge/task_judge.h"

namespace octile::judging {

/// Judges outputs whose meaning is not known: signals by SQNR, part by part, and labels by agreement. It also watches
/// the outputs that another task leaves unclaimed.
class SignalJudge final : public TaskJudge {
 public:
  struct Watched {
    std::size_t output = 0;
    Role role = Role::signal;
    std::vector<OutputPart> parts;
    std::size_t stride = 1;           ///< for picks: only the last of so many columns is an index
    std::vector<double> usual_power;  ///< the mean square of each part, then of the whole
  };

  /// `parts` is by output, and may be empty. Where it has none, the graph's joins give them.
  SignalJudge(const Clues& clues, std::span<const std::size_t> outputs, Task task = Task::signal,
              std::vector<std::vector<OutputPart>> parts = {});

  Task task() const override { return task_; }
  /// None, since it takes outputs of any form.
  std::vector<Claim> claims() const override { return {}; }
  double loss(const Trial& trial) const override;
  std::unique_ptr<Meter> meter() const override;

  const std::vector<Watched>& watched() const { return watched_; }
  const InputForm& inputs() const { return inputs_; }

 private:
  Task task_;
  InputForm inputs_;
  std::vector<Watched> watched_;
};

/// How many of an output's labels or picks are unchanged, out of how many.
Fraction unchanged_labels(const SignalJudge::Watched& watched, const Trial& trial);

}  // namespace octile::judging
