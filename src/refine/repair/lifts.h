#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "plan/speed.h"
#include "refine/measure/sensitivity.h"

namespace octile {

/// What removes one source of error. To be rid of an activation's quantizer, nodes compute in float, or in 16 bits on a
/// fully integer target. To be rid of its weights' error, a layer stores them in 8 bits if it had 4, and
/// otherwise in float.
struct Lift {
  std::vector<std::pair<NodeId, Choice>> choices;
  double loss = 0;          ///< expected of the whole plan, with this and all earlier lifts
  double time = 0;          ///< likewise
  double bytes = 0;         ///< of the layers' weights, likewise
  double lifted = 0;        ///< the share of multiply-adds in 16 bits or float, likewise
  double wide_weights = 0;  ///< how many of the layers' weights have more than 4 bits, likewise
};

/// What lifts are weighed by.
struct LiftFacts {
  const Target& target;
  const Sensitivity& sensitivity;
  const SpeedModel& speed;
  std::vector<double> product_shares;  ///< by node id
  int threads = 1;
};

/// What repair may spend, in the terms of `Lift`.
struct LiftBudget {
  double lifted = 1;
  std::optional<double> wide_weights;

  bool holds(const Lift& lift) const;
};

/// Lifts in the order of the loss that they remove for the speed and size that they cost. The first entry lifts
/// nothing, and none leaves the model wholly float. With `all`, or where the draft gains no speed, the list goes on
/// until nothing more can be lifted.
std::vector<Lift> rank_lifts(const Draft& draft, const LiftFacts& facts, bool all, const Monitor& monitor);

/// After those that are `made`, lifts in the order of the loss that they remove for their share of the budget, as far
/// as `limit` holds.
std::vector<Lift> rank_lifts_for_budget(const Draft& draft, const LiftFacts& facts, const LiftBudget& budget,
                                        std::span<const Lift> made, const LiftBudget& limit, const Monitor& monitor);

/// The draft with the first `count` lifts made.
Draft with_lifts(Draft draft, std::span<const Lift> lifts, std::size_t count);

}  // namespace octile
