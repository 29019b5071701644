#pragma once

// The speed of a plan, from the target's costs and the tensors' sizes. Nothing is timed, so the result is repeatable.

#include "base/monitor.h"
#include "plan/float_weights.h"
#include "plan/placement.h"
#include "plan/sizes.h"

namespace octile {

class SpeedModel {
 public:
  SpeedModel(const Graph& graph, const Target& target, Sizes sizes);

  /// Nanoseconds for one run on one core.
  double time_of(const Placement& placement) const;
  double float_time() const { return float_time_; }
  /// Scales the float model's time so that the placement has the speed-up that was measured for it.
  void correct(const Placement& placement, double speedup) { float_time_ = speedup * time_of(placement); }
  double node_time(NodeId id, bool integer) const { return integer ? times_[id].integer : times_[id].floating; }
  const Sizes& sizes() const { return sizes_; }

 private:
  struct Times {
    double floating = 0;
    double integer = 0;
  };
  double conversion_time(const Placement& placement, const PlacedSite& site, bool changes_layout) const;

  const Graph& graph_;
  const Target& target_;
  Sizes sizes_;
  std::vector<Times> times_;
  double float_time_ = 0;
};

/// Layers that are float for speed still store their weights in 8 bits, where that makes the file much smaller.
void store_slow_weights(const Graph& graph, Choices& choices);

/// Turns to float the runs of layers that are faster so, conversions included, and stores their weights. Bounded: large
/// graphs get a coarser search.
void spare_slow_layers(const Graph& graph, const Target& target, const SpeedModel& speed, Choices& choices,
                       const Monitor& monitor);

}  // namespace octile
