#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "calibrate/budget.h"
#include "judge/fidelity.h"
#include "judge/judge.h"
#include "plan/draft.h"

namespace octile {

/// How close a draft's answers are to the float model's.
struct Score {
  double task_db = 0;  ///< the judge's mean loss, in decibels
  double sqnr_db = 0;
  std::vector<double> sample_db;  ///< for comparing two drafts sample by sample
};

/// The quantized model that the draft stands for.
Graph realise(Draft draft, const Target& target, Monitor& monitor);

/// The model with the outputs that the judge reads: scores in place of the labels or boxes that are chosen by them.
Graph with_judged_outputs(Graph model);

/// Scores drafts by running the real quantized model beside the float one.
class Scorer {
 public:
  Scorer(const Graph& model, std::span<const Sample> samples, Task task, const Target& target, Resources resources,
         Monitor& monitor);

  Score score(Draft draft);

  /// The model with the outputs that `steady_loss` reads.
  Graph with_scored_outputs(Graph model) const;
  /// The judge's loss, evened out by the error in the features behind the answers. Known after the first score.
  double steady_loss(const Sample& sample, const Outputs& reference, const Outputs& measured) const;

 private:
  /// The model with the outputs that the judge reads, and then its own others.
  Graph with_answers(Graph model) const;
  std::vector<Outputs> answers_of(Graph graph) const;
  double feature_loss(const Outputs& reference, const Outputs& measured) const;
  double mixed(double loss, double in_features) const;

  std::span<const Sample> samples_;
  const Target& target_;
  Resources resources_;
  Monitor& monitor_;
  std::vector<std::string> outputs_, features_;
  std::vector<Outputs> reference_;   // the judged outputs, the model's others, then the features
  std::vector<std::size_t> places_;  // of the model's outputs among those
  Judge judge_;
  std::optional<double> feature_weight_;
};

}  // namespace octile
