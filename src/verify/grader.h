#pragma once

// How close a result's answers are to the float model's, for the final check and for `compare`.

#include <cstddef>
#include <string>
#include <vector>

#include "judge/tally.h"
#include "octile/report.h"

namespace octile {

/// One sample with both models' answers, small enough for a page.
struct ChangedSample {
  std::string label;
  double loss = 0;  ///< as Judge::loss
  Tensor picture;
  Answer floats, quantized;
};

/// The name, among a task's other metrics, of its mean loss in decibels. A poor result shows in it before answers flip.
inline constexpr const char* kTaskDb = "dB on the task's loss";

class Grader {
 public:
  /// Keeps the `shown` samples that changed most.
  explicit Grader(const Judge& judge, std::size_t shown = 0) : judge_(judge), tally_(judge), shown_(shown) {}

  /// Gives the sample's loss.
  double add(const Sample& sample, const Outputs& reference, const Outputs& measured, const std::string& label = "");

  /// With its samples, its task and its outputs.
  Verification verification() const;
  /// The most changed first.
  const std::vector<ChangedSample>& changed() const { return changed_; }

 private:
  Judge judge_;
  Tally tally_;
  std::size_t shown_;
  std::size_t feeds_ = 0;
  double loss_ = 0;
  std::vector<ChangedSample> changed_;
};

}  // namespace octile
