#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "octile/options.h"
#include "plan/scopes/scopes.h"
#include "targets/target.h"

namespace octile {

struct Choice {
  Precision precision = Precision::floating;
  Cause cause = Cause::unsupported;
  std::string reason;
  std::optional<Granularity> granularity;  ///< of the weights, if not the target's

  /// Whether octile quantizes the node's input, as opposed to finding it so.
  bool takes_quantizers() const { return is_integer(precision) && cause != Cause::inherited; }
  /// Whether speed or accuracy may still turn it to float.
  bool negotiable() const { return cause == Cause::quantized; }
};

/// By node id. Every layer has one. Another node has one only if it is bound to a precision; placement decides the
/// rest.
using Choices = std::vector<std::optional<Choice>>;

/// What the target, the options and the graph's structure allow, before anything is measured.
Choices first_choices(const Graph& graph, const Target& target, const Options& options, const Scopes& scopes);

}  // namespace octile
