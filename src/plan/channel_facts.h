#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/layers.h"
#include "octile/plan.h"

namespace octile {

/// A value's channels, in a form that can follow it through equalisation.
struct ChannelFacts {
  int axis = 1;
  std::vector<Range> extremes;
  std::vector<float> means, variances;

  /// Of x * factors + offsets. `offsets` may be empty.
  ChannelFacts edited(const std::vector<float>& factors, const std::vector<float>& offsets) const;
  Range overall() const;
};

/// By value name.
using AllChannelFacts = std::map<std::string, ChannelFacts>;

/// Null unless they are along the axis that the layer reads channels from.
const ChannelFacts* facts_for_input(const Graph& graph, const Layer& layer, const AllChannelFacts& channels);

}  // namespace octile
