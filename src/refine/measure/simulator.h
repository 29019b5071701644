#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "calibrate/budget.h"
#include "plan/draft.h"
#include "refine/measure/attribution.h"
#include "refine/measure/scorer.h"

namespace octile {

/// One source switched on, with the quantizer to use if it is an activation's.
struct Switch {
  std::size_t source = 0;
  Quantizer quantizer;
};

/// The float model with a switchable quantizer at every site, and switchable noise for every layer's weights, so that
/// one loaded model can try many plans.
class Simulator {
 public:
  Simulator(const Draft& draft, const Placement& placement, std::span<const Sample> samples, const Scorer& scorer,
            const Target& target, const Resources& resources);

  /// In order of execution.
  const std::vector<ErrorSource>& sources() const { return sources_; }
  /// The source as the draft has it.
  const Switch& as_drafted(std::size_t source) const { return drafted_[source]; }
  /// The scorer's mean loss for each trial. Trials run side by side.
  std::vector<double> losses(const std::vector<std::vector<Switch>>& trials, Stage& stage);

 private:
  std::vector<Tap> make_taps(const Draft& draft, const Placement& placement, const Target& target);

  std::span<const Sample> samples_;
  int workers_;
  const Scorer& scorer_;
  std::vector<ErrorSource> sources_;
  std::vector<Switch> drafted_;
  Session session_;
  std::vector<Outputs> reference_;
};

}  // namespace octile
