#pragma once

#include <optional>

#include "graph/graph.h"
#include "octile/plan.h"

namespace octile {

/// The per-tensor integer quantizer of a QuantizeLinear or DequantizeLinear with constant parameters.
std::optional<Quantizer> quantizer_of_node(const Graph& graph, const Node& node);

/// The quantizer that the model came with at a value: that of the DequantizeLinear that writes it, or of the
/// QuantizeLinear that alone reads it. A second one there would round twice.
std::optional<Quantizer> inherited_quantizer(const Graph& graph, ValueId value);

inline bool same_grid(const Quantizer& a, const Quantizer& b) {
  return a.type == b.type && a.scales == b.scales && a.zero_points == b.zero_points;
}

}  // namespace octile
