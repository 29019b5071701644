#pragma once

// What each task provides. Outputs are float32 here, and those that a task claims have the form that it claimed.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "judge/answer.h"
#include "judge/clues.h"
#include "judge/intervals.h"
#include "octile/task.h"

namespace octile::judging {

/// The loss of an answer that is simply another one. 3% of them read as 25 dB, and all of them as 10 dB.
inline constexpr double kLossOfOneChange = 0.1;
/// No loss is greater, so that sums stay finite.
inline constexpr double kMostLoss = 1e4;
/// A share of unchanged answers that is surely below this is poor.
inline constexpr double kPoorAgreement = 85;

/// One sample, with what the two models made of it.
struct Trial {
  const Sample& sample;
  const Outputs& reference;
  const Outputs& measured;
};

/// Gathers a task's figure, one sample at a time.
class Meter {
 public:
  virtual ~Meter() = default;
  virtual void add(const Trial& trial) = 0;
  /// Its name is left to the caller.
  virtual TaskFigure figure() const = 0;
};

/// An output that a task reads, and the form that it relies on.
struct Claim {
  std::size_t output = 0;
  std::size_t rank = 0;
  int axis = -1;  ///< the one whose size is relied on, if any
  std::int64_t size = 0;
  bool same_shape = true;  ///< false for a list, whose length may differ between the models
  std::vector<OutputPart> parts;
};

class TaskJudge {
 public:
  virtual ~TaskJudge() = default;

  virtual Task task() const = 0;
  virtual std::vector<Claim> claims() const = 0;
  /// As Judge::loss, for the claimed outputs.
  virtual double loss(const Trial& trial) const = 0;
  /// The judge must outlive it.
  virtual std::unique_ptr<Meter> meter() const = 0;
  /// What `trial.measured` says for the sample's first row.
  virtual Answer answer(const Trial& /*trial*/) const { return {}; }
};

using SharedTaskJudge = std::shared_ptr<const TaskJudge>;

/// Noise over the mean of a sample's own signal and the usual one, so that neither a faint sample nor a faint start of
/// the data swamps the rest.
inline double steady_ratio(double noise, double own_signal, double usual_signal) {
  if (noise == 0) return 0;
  const double ratio = 2 * noise / (own_signal + usual_signal);
  return ratio < kMostLoss ? ratio : kMostLoss;
}

inline TaskFigure figure_of(std::string metric, const Estimate& estimate, std::size_t samples, std::string unit) {
  return {.metric = std::move(metric),
          .value = estimate.value,
          .interval = estimate.interval,
          .samples = samples,
          .unit = std::move(unit)};
}

}  // namespace octile::judging
