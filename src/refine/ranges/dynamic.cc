// A range that is found on each call fits that sample. The kernel for it also takes in the bias, so it is as fast.

#include <algorithm>

#include "base/text.h"
#include "refine/steps.h"

namespace octile::steps {

Outcomes use_dynamic_ranges(Draft& draft, Evidence& evidence) {
  const Graph& graph = draft.graph;
  const Placement placement = place(graph, evidence.target, draft.choices);
  const auto can_be_dynamic = [&](Use use) {
    const std::optional<Layer> layer = layer_of(graph, use.node);
    return layer && layer->kind == Layer::Kind::matmul && placement.nodes[use.node].negotiable() &&
           evidence.target.rule_for(graph.node(use.node))->dynamic;
  };
  std::size_t layers = 0;
  for (const PlacedSite& site : placement.sites) {
    const std::string& name = graph.value(site.value).name();
    const bool free = evidence.chooser.is_free(draft.equalised.contains(name) ? draft.equalised.at(name) : name);
    if (site.produced || site.precision != Precision::int8 || !free ||
        !std::ranges::all_of(site.readers, can_be_dynamic))
      continue;
    for (const Use use : site.readers) {
      draft.choices[use.node]->precision = Precision::dynamic;
      draft.choices[use.node]->reason = "its input's range is found at run time, which does less harm than a fixed one";
      ++layers;
    }
  }
  return layers == 0 ? Outcomes() : outcome(Refinement::ranges, "dynamic ranges for " + counted(layers, "layer"));
}

}  // namespace octile::steps
