#pragma once

#include <span>
#include <string>
#include <vector>

#include "calibrate/budget.h"
#include "judge/fidelity.h"
#include "plan/draft.h"

namespace octile {

struct Score {
  double loss = 0;  ///< as Fidelity::loss
  double sqnr_db = 0;
  double typical_db = 0;  ///< the mean over samples, which one close call between two classes cannot sway

  double gain_over(const Score& other) const { return decibels(other.loss, loss); }
};

/// The quantized model that the draft stands for.
Graph realise(Draft draft, const Target& target, Monitor& monitor);

/// Scores drafts by running the real quantized model beside the float one.
class Scorer {
 public:
  Scorer(const Graph& model, std::span<const Sample> samples, const Target& target, const Resources& resources,
         Monitor& monitor);

  Score score(Draft draft) const;

 private:
  std::vector<Outputs> run(Graph graph) const;

  std::span<const Sample> samples_;
  const Target& target_;
  const Resources& resources_;
  Monitor& monitor_;
  std::vector<std::string> features_;
  Fidelity blank_, blank_with_features_;
  std::vector<Outputs> reference_;
};

}  // namespace octile
