#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"
#include "octile/options.h"
#include "plan/scopes/scopes.h"
#include "targets/target.h"

namespace octile {

/// What the user asked to make.
struct Goal {
  Precision usual = Precision::int8;  ///< for a layer, unless something speaks against it
  bool quantize_all = false;
  std::optional<std::size_t> block_size;
  bool symmetric_weights = false;
  std::optional<double> max_bits;
  bool float32_scales = false;
  bool steered = false;  ///< samples will steer the rounding
  Weights weights = Weights::automatic;

  bool weights_only() const { return !is_integer(usual); }
};

struct Choice {
  Precision precision = Precision::floating;
  Cause cause = Cause::unsupported;
  std::string reason;
  std::optional<Granularity> granularity;  ///< of the weights, if not the target's
  bool exact = false;           ///< it decides a size or computes on indices, where any rounding can change the answer
  bool narrow_weights = false;  ///< its integer kernel reads 4-bit weights
  NodeId partner = kNone;       ///< the other product of an attention that runs as one kernel

  /// Whether octile quantizes the node's input, as opposed to finding it so.
  bool takes_quantizers() const { return is_integer(precision) && cause != Cause::inherited; }
  /// Whether speed or accuracy may still turn it to float.
  bool negotiable() const { return cause == Cause::quantized; }
  /// With the same form of weights, as far as that precision has one.
  Choice changed_to(Precision other, Cause why, std::string words) const {
    return {.precision = other,
            .cause = why,
            .reason = std::move(words),
            .granularity = granularity,
            .narrow_weights = narrow_weights && other >= Precision::int8};
  }
  bool stores_in_blocks() const { return precision == Precision::weights4 || granularity == Granularity::block; }
};

/// By node id. Every layer has one. Another node has one only if it is bound to a precision; placement decides the
/// rest.
using Choices = std::vector<std::optional<Choice>>;

/// What the target, the goal and the graph's structure allow, before anything is measured.
Choices first_choices(const Graph& graph, const Target& target, const Goal& goal, const Scopes& scopes);

}  // namespace octile
