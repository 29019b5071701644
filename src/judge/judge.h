#pragma once

#include <memory>
#include <span>

#include "graph/graph.h"
#include "judge/answer.h"
#include "judge/fidelity.h"
#include "octile/inputs.h"
#include "octile/options.h"

namespace octile {

namespace judging {
struct Findings;
}

/// Knows what a model's outputs mean, and so how much a change in them matters. It is immutable, cheap to copy and safe
/// to use from many threads. Outputs past the model's own are ignored.
class Judge {
 public:
  /// `references` are the float model's outputs for `samples`, of which there is at least one; the first eight are
  /// studied. Throws an input error if the outputs cannot fit a task that was asked for.
  Judge(const Graph& model, Task task, std::span<const Sample> samples, std::span<const Outputs> references);

  /// Never `automatic`.
  Task task() const;

  /// A smooth form of the task's measure, scaled like noise over signal: in `decibels(1, loss)`, 40 is harmless, 25 is
  /// good and 10 is ruined. It is 0 for equal outputs, finite, and grows as the square of small errors, so that
  /// independent errors add up. It moves in steps for labels and selections; see `outputs_before_choices`.
  double loss(const Sample& sample, const Outputs& reference, const Outputs& measured) const;

  /// What `shown` says for the sample's first row. Give the reference twice for the float model's own answer.
  Answer answer(const Sample& sample, const Outputs& reference, const Outputs& shown) const;
  /// The sample's first image as uint8 [height, width, 1 or 3]. Undefined if the model takes none.
  Tensor picture(const Sample& sample) const;

  const judging::Findings& findings() const { return *findings_; }

 private:
  std::shared_ptr<const judging::Findings> findings_;
};

}  // namespace octile
