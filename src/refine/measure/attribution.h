#pragma once

// Lays the losses that trials measured to the quantizers and weights that caused them.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "plan/placement.h"

namespace octile {

/// One place where quantizing adds error: an activation quantizer, or a layer's rounded weights.
struct ErrorSource {
  std::optional<std::size_t> group;  ///< of the placement
  NodeId layer = kNone;              ///< if it is weights
};

/// Sources that follow each other and were tried together.
struct SourceRun {
  std::size_t first = 0;
  std::size_t count = 0;
  double loss = 0;
};

/// The judge's loss with one source of error alone. Small errors add up, so their sum stands for a whole plan's.
struct Sensitivity {
  std::vector<double> of_value;    ///< by value id, of its quantizer in 8 bits
  std::vector<double> of_weights;  ///< by node id, likewise

  double of_group(const Placement& placement, const Group& group) const;
  double of_layer(const Placement& placement, NodeId id) const;
  double total(const Placement& placement) const;
};

void record_loss(const Placement& placement, const ErrorSource& source, double loss, Sensitivity& sensitivity);

/// Shares each run's loss among its sources.
Sensitivity sensitivity_from(const Graph& graph, const Placement& placement, std::span<const ErrorSource> sources,
                             std::span<const SourceRun> runs);

}  // namespace octile
