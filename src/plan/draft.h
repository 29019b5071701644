#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/monitor.h"
#include "graph/layers.h"
#include "octile/plan.h"
#include "plan/placement.h"

namespace octile {

using Ranges = std::map<std::string, Range>;

/// How refining rounded one layer's weights. It holds only for the scales that it was made for.
struct Correction {
  std::vector<float> scales;
  Tensor codes;
  std::vector<float> bias_shifts;  ///< empty for none
  std::vector<float> noise;        ///< the variance that rounding adds to each output channel; empty if unknown
};

/// Everything that a plan follows from. Refining copies it, changes one part and compares. Copies share the weights.
struct Draft {
  Graph graph;  ///< prepared, and equalised as below
  std::vector<ChannelEdit> equalisation;
  Choices choices;
  Ranges ranges;
  std::map<NodeId, std::vector<float>> extents;  ///< the largest magnitude in each channel of each weight
  std::map<NodeId, Correction> corrections;
};

/// Reads the weights of the quantized layers that have no extents yet.
void measure_weights(Draft& draft, int threads, const Monitor& monitor);

/// Gives a range to each value whose range follows from a neighbour's through operators that only move or clip.
void complete_ranges(const Graph& graph, Ranges& ranges);

/// The placement of the draft, after turning to float whatever needs a range that it lacks or cannot use.
Placement place_measured(Draft& draft, const Target& target);

/// Chooses every scale.
Plan make_plan(const Draft& draft, const Placement& placement, const Target& target);

}  // namespace octile
