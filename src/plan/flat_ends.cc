#include "plan/flat_ends.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/elementwise.h"

namespace octile {

Range without_flat_ends(const Graph& graph, ValueId id, Range range) {
  constexpr std::size_t kPoints = 257;
  // Of the function's span: a thirty-second of a step in 8 bits.
  constexpr float kFlat = 0x1p-13F;
  const Chain chain = chain_after(graph, id, [&](const Node& node) { return is_scalar_function(graph, node); });
  if (chain.nodes.empty() || !(range.low < range.high)) return range;
  const auto function = function_of(graph, chain);
  const auto point = [&](std::size_t at) {
    return std::lerp(range.low, range.high, static_cast<float>(at) / (kPoints - 1));
  };
  std::array<float, kPoints> values{};
  for (std::size_t at = 0; at < kPoints; ++at) values[at] = function(point(at));
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) return range;
  const float tolerance = kFlat * (std::ranges::max(values) - std::ranges::min(values));
  std::size_t first = 0, last = kPoints - 1;
  while (first + 1 < last && std::abs(values[first + 1] - values.front()) <= tolerance) ++first;
  while (first + 1 < last && std::abs(values[last - 1] - values.back()) <= tolerance) --last;
  return tolerance > 0 ? Range{point(first), point(last)} : range;
}

}  // namespace octile
