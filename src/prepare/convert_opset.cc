#include <algorithm>

#include "base/fail.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"
#include "prepare/upgrade.h"

namespace octile {
namespace {

constexpr std::int64_t kOldestOpset = 7;
// Adapters write the forms of opset 13 at once, and none is known for what follows opset 25.
constexpr std::int64_t kLeastTarget = 13, kMostTarget = 25;

void upgrade(Graph& graph, NodeId id, std::int64_t target) {
  Upgrade up(graph, id);
  const std::string op = up.node().op;
  for (const std::span<const Adapter> adapters : {removed_operators(), changed_operators()}) {
    for (const Adapter& adapter : adapters) {
      const bool crossed = graph.opset() < adapter.version && adapter.version <= target;
      if (crossed && adapter.op == op && up.node().op == op) adapter.apply(up);
    }
  }
}

}  // namespace

bool convert_opset(Graph& graph, std::int64_t target, Monitor& monitor) {
  target = std::max(target, kLeastTarget);
  if (graph.opset() >= target) return false;
  if (target > kMostTarget) fail_internal("models cannot be converted to opset {}", target);
  bool converted = false;
  for (const NodeId id : live_nodes(graph)) {
    monitor.check();
    if (!graph.node(id).domain.empty()) continue;
    if (graph.opset() < kOldestOpset) {
      fail_input(
          "'{}' has opset {}, and the oldest that runtimes support is {}. Export it again, or upgrade it with {}",
          graph.facts.label, graph.opset(), kOldestOpset, "onnx.version_converter");
    }
    upgrade(graph, id, target);
    converted = true;
  }
  graph.facts.opsets[""] = target;
  return converted;
}

}  // namespace octile
