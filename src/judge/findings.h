#pragma once

#include "judge/signal.h"

namespace octile::judging {

/// What a judge found out about a model.
struct Findings {
  /// Two sets of outputs as tasks see them.
  struct Pair {
    Trial trial(const Sample& sample) const { return {sample, reference, measured}; }

    Outputs reference, measured;
    bool fits = true;  ///< false if this sample's float outputs do not have the form that the task relies on
  };

  /// Converts to float32. A claimed output of the wrong form becomes NaN, which every task counts as wrong.
  Pair paired(const Outputs& reference, const Outputs& measured) const;

  SharedTaskJudge main;
  std::vector<Claim> claims;
  std::shared_ptr<const SignalJudge> others;  ///< of the unclaimed outputs that count
  std::shared_ptr<const SignalJudge> all;     ///< for a sample that does not fit
  std::vector<Role> roles;
  InputForm inputs;
  std::vector<std::string> class_names;
  Fidelity blank;
};

}  // namespace octile::judging
