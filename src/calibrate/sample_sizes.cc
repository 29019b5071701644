#include "calibrate/sample_sizes.h"

#include <algorithm>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/order.h"
#include "io/sample_shapes.h"
#include "plan/sizes.h"

namespace octile {
namespace {

std::vector<ValueId> open_values(const Graph& graph) {
  std::vector<ValueId> open;
  for (const NodeId id : ordered_nodes(graph)) {
    for (const ValueId output : graph.node(id).outputs()) {
      if (output != kNone && graph.value(output).type == DataType::float32 && !graph.value(output).fixed_shape())
        open.push_back(output);
    }
  }
  return open;
}

Sizes measure_sizes(const Graph& shaped, const Sample& sample, SessionSettings settings, std::uint64_t room) {
  constexpr std::size_t kLargeActivation = 1 << 18;
  const std::uint64_t most = platform::resident_memory() + room;
  // A value that no run reaches, such as one in the other branch of an If, stays at 0.
  std::vector<std::optional<double>> seen(shaped.value_limit());
  std::vector<Tap> taps;
  for (const ValueId id : open_values(shaped)) {
    seen[id] = 0;
    taps.push_back({id, [&, id](const Activation& activation, void*) {
                      seen[id] = std::max(*seen[id], static_cast<double>(activation.values.size()));
                      if (activation.values.size() < kLargeActivation || platform::resident_memory() <= most) return;
                      fail_limit(
                          "the first sample needs more memory than is allowed, at '{}' ({}). Raise --max-memory, or "
                          "use smaller samples",
                          shaped.value(id).name(), size_text(activation.values.size_bytes()));
                    }});
  }
  settings.optimise = false;
  settings.frugal = true;
  Session(shaped, settings, std::move(taps)).feed(sample);
  platform::trim_heap();
  Sizes sizes = estimate_sizes(shaped, [&](ValueId id) { return seen[id]; });
  // Masks and indices cannot be tapped, but none is larger than what it is used on.
  double largest = 1;
  for (ValueId id = 0; id < std::ssize(sizes); ++id) {
    if (!shaped.value(id).is_constant() && (seen[id] || shaped.value(id).fixed_shape()))
      largest = std::max(largest, sizes[id]);
  }
  for (ValueId id = 0; id < std::ssize(sizes); ++id) {
    if (!shaped.value(id).is_constant()) sizes[id] = std::min(sizes[id], largest);
  }
  return sizes;
}

}  // namespace

bool has_open_sizes(const Graph& shaped) { return !open_values(shaped).empty(); }

MemoryNeeds needs_on(const Graph& graph, const Sample& sample, const SessionSettings& session, std::uint64_t allowed,
                     Monitor& monitor, const Purpose& purpose) {
  const std::optional<Graph> resized =
      has_fixed_inputs(graph) ? std::nullopt : std::optional(with_shapes_of(graph, sample));
  const Graph& shaped = resized ? *resized : graph;
  const MemoryNeeds guessed = estimate_memory(graph, estimate_sizes(shaped));
  if (purpose.total(guessed) <= allowed / 2 || !has_open_sizes(shaped)) return guessed;
  const MemoryNeeds least = estimate_memory(graph, least_sizes(shaped));
  if (!purpose.may_load) return guessed.each_worker <= guessed.weights / 4 ? guessed : least;
  if (least.least() > allowed) return least;
  const Stage stage(monitor, "Preparing");
  return estimate_memory(graph, measure_sizes(shaped, sample, session, allowed));
}

}  // namespace octile
