#include "data/random_tokens.h"

#include <algorithm>
#include <set>

#include "data/source.h"
#include "graph/layers.h"
#include "graph/order.h"

namespace octile {

Data random_tokens(const Graph& graph) {
  constexpr std::size_t kTokens = 2048;
  std::set<std::size_t> vocabularies;
  bool predicts_tokens = false;
  for (const NodeId id : ordered_nodes(graph)) {
    if (is_embedding(graph, graph.node(id)) && is_large_table(graph, graph.node(id)))
      vocabularies.insert(graph.constant(graph.node(id).input(0))->shape()[0]);
    if (const std::optional<Layer> layer = layer_of(graph, id)) predicts_tokens = vocabularies.contains(layer->outputs);
  }
  if (!predicts_tokens) return {};
  std::vector<Sample> samples;
  for (std::size_t tokens = 0; tokens < kTokens;) {
    std::size_t longest = 16;
    for (const auto& entry : samples.emplace_back(synthetic_sample(graph, {}, tokens)))
      longest = std::max(longest, entry.second.size());
    tokens += longest;
  }
  return Data(std::move(samples));
}

}  // namespace octile
