#include "plan/channel_facts.h"

#include "plan/scales.h"

namespace octile {

ChannelFacts ChannelFacts::edited(const std::vector<float>& factors, const std::vector<float>& offsets) const {
  ChannelFacts result = *this;
  for (std::size_t c = 0; c < factors.size(); ++c) {
    const float offset = offsets.empty() ? 0 : offsets[c];
    result.extremes[c] = {extremes[c].low * factors[c] + offset, extremes[c].high * factors[c] + offset};
    result.means[c] = means[c] * factors[c] + offset;
    result.variances[c] *= factors[c] * factors[c];
  }
  return result;
}

Range ChannelFacts::overall() const {
  Range all;
  for (const Range channel : extremes) all = covering(all, channel);
  return all;
}

const ChannelFacts* facts_for_input(const Graph& graph, const Layer& layer, const AllChannelFacts& channels) {
  const auto found = channels.find(graph.value(graph.node(layer.node).input(0)).name());
  const bool fits =
      found != channels.end() && found->second.axis == layer.input_axis && found->second.means.size() == layer.inputs;
  return fits ? &found->second : nullptr;
}

}  // namespace octile
