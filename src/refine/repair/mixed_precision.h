#pragma once

#include <cstddef>
#include <vector>

#include "plan/speed.h"
#include "refine/measure/sensitivity.h"

namespace octile {

/// One step of repair: the nodes that are lifted to be rid of one source of error.
struct Rung {
  std::vector<NodeId> nodes;
  Choice lifted;
  double loss = 0;   ///< expected of the whole plan, with this and all earlier rungs
  double time = 0;   ///< likewise
  double bytes = 0;  ///< of the layers' weights, likewise
};

/// Lifts in the order of harm removed for speed and size lost. The first rung is the draft as it is. No rung leaves
/// the model wholly float. With `whole`, it goes on until nothing more can be lifted.
std::vector<Rung> build_ladder(const Draft& draft, const Harm& harm, const SpeedModel& speed, const Target& target,
                               bool whole, const Monitor& monitor);

/// Lifts the nodes of the first `count` rungs.
void climb(const std::vector<Rung>& ladder, std::size_t count, Choices& choices);

}  // namespace octile
