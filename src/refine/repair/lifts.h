#pragma once

#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "plan/speed.h"
#include "refine/measure/sensitivity.h"

namespace octile {

/// What removes one source of error. To be rid of an activation's quantizer, nodes compute in float, or in 16 bits on a
/// fully integer target. To be rid of its weights' error, a layer stores them in float too.
struct Lift {
  std::vector<std::pair<NodeId, Choice>> choices;
  double loss = 0;   ///< expected of the whole plan, with this and all earlier lifts
  double time = 0;   ///< likewise
  double bytes = 0;  ///< of the layers' weights, likewise
};

/// Lifts in the order of the loss that they remove for the speed and size that they cost. The first entry lifts
/// nothing, and none leaves the model wholly float. With `all`, or where the draft gains no speed, the list goes on
/// until nothing more can be lifted.
std::vector<Lift> rank_lifts(const Draft& draft, const Sensitivity& sensitivity, const SpeedModel& speed,
                             const Target& target, bool all, const Monitor& monitor);

/// The draft with the first `count` lifts made.
Draft with_lifts(Draft draft, std::span<const Lift> lifts, std::size_t count);

}  // namespace octile
