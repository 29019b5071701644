#pragma once

#include <memory>
#include <string>
#include <vector>

#include "judge/judge.h"
#include "octile/report.h"
#include "octile/task.h"

namespace octile {

/// Gathers how well a model's answers agree with the float model's. It keeps a few numbers for each sample.
class Tally {
 public:
  explicit Tally(Judge judge);
  Tally(Tally&&) noexcept;
  Tally& operator=(Tally&&) noexcept;
  ~Tally();

  /// Gives how much this sample changed, which is its loss.
  double add(const Sample& sample, const Outputs& reference, const Outputs& measured);

  /// Higher is better for every metric. `poor` also speaks for outputs that the metric does not cover.
  TaskFigure figure() const;
  std::vector<OutputFidelity> outputs() const;
  /// Of the worst output, taken whole, whatever it means.
  double sqnr_db() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// A value of a metric that has this unit: "96.9%", "41.2 dB", "0.9921".
std::string metric_text(double value, const std::string& metric, const std::string& unit);
/// "top-1 agreement 96.9% (84.3 to 99.4)"
std::string describe(const TaskFigure& figure);

}  // namespace octile
