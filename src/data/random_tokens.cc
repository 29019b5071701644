#include "data/random_tokens.h"

#include <algorithm>

#include "data/source.h"
#include "graph/layers.h"
#include "graph/order.h"

namespace octile {

Data random_tokens(const Graph& graph) {
  constexpr std::size_t kTokens = 2048;
  constexpr std::int64_t kLeastVocabulary = 1024;
  const bool has_vocabulary = std::ranges::any_of(ordered_nodes(graph), [&](NodeId id) {
    return is_embedding(graph, graph.node(id)) &&
           graph.constant(graph.node(id).input(0))->shape()[0] >= kLeastVocabulary;
  });
  if (!has_vocabulary) return {};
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
