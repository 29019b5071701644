#include <algorithm>
#include <numeric>

#include "graph/convert.h"
#include "prepare/edits.h"
#include "prepare/rewrites.h"

namespace octile {
namespace {

using Integers = std::vector<std::int64_t>;

bool pads_with_zeros(const Graph& graph, const Node& pad) {
  if (!pad.is("Pad") || pad.frozen || pad.get<std::string>("mode", "constant") != "constant") return false;
  if (pad.input(2) == kNone) return true;
  const Tensor* filler = graph.constant(pad.input(2));
  return filler != nullptr && to_floats(*filler) == std::vector{0.0F};
}

/// What the Pad adds, laid out as a Conv's `pads`. Nothing if it crops, or touches the batch or the channels.
std::optional<Integers> spatial_pads(const Graph& graph, const Node& pad, std::int64_t rank) {
  const Tensor* amounts = graph.constant(pad.input(1));
  const Tensor* chosen = graph.constant(pad.input(3));
  if (amounts == nullptr || rank < 3 || (pad.input(3) != kNone && chosen == nullptr)) return std::nullopt;
  Integers axes(static_cast<std::size_t>(rank));
  std::iota(axes.begin(), axes.end(), 0);
  if (chosen != nullptr) axes = to_integers(*chosen);
  const Integers given = to_integers(*amounts);
  if (given.size() != 2 * axes.size()) return std::nullopt;
  Integers pads(static_cast<std::size_t>(2 * (rank - 2)));
  for (std::size_t i = 0; i < given.size(); ++i) {
    if (given[i] == 0) continue;
    const std::int64_t named = axes[i % axes.size()];
    const std::int64_t axis = named < 0 ? named + rank : named;
    if (given[i] < 0 || axis < 2 || axis >= rank) return std::nullopt;
    pads[static_cast<std::size_t>(axis - 2 + (i < axes.size() ? 0 : rank - 2))] = given[i];
  }
  return pads;
}

void fold_pad_into(Graph& graph, NodeId id) {
  Node& conv = graph.node(id);
  const Node* pad = graph.producer(conv.input(0));
  if (pad == nullptr || conv.input(1) == kNone || !pads_with_zeros(graph, *pad)) return;
  const auto automatic = conv.get<std::string>("auto_pad", "NOTSET");
  if (automatic != "NOTSET" && automatic != "VALID") return;
  const auto rank = static_cast<std::int64_t>(graph.value(conv.input(1)).rank().value_or(0));
  std::optional<Integers> pads = spatial_pads(graph, *pad, rank);
  if (!pads) return;
  if (const auto* own = conv.find<Integers>("pads"); own != nullptr && automatic == "NOTSET") {
    if (own->size() != pads->size()) return;
    std::ranges::transform(*pads, *own, pads->begin(), std::plus());
  }
  conv.attributes.erase("auto_pad");
  conv.attributes["pads"] = *pads;
  add_origin(conv, *pad);
  graph.set_input(id, 0, pad->input(0));
}

}  // namespace

void fold_pads(Graph& graph) {
  for (const NodeId id : live_nodes(graph)) {
    if (graph.node(id).is("Conv") && !graph.node(id).frozen) fold_pad_into(graph, id);
  }
}

}  // namespace octile
