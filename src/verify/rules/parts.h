#pragma once

// What the parts of `check_rules` share.

#include <string>

#include "verify/rules/rules.h"

namespace octile {

struct RuleContext {
  const Graph& graph;
  const Reading& reading;
  const Target& target;
  RuleCheck& found;

  /// Runtimes for CPUs take any valid model, in float where they must. Other targets take only their forms.
  bool strict() const { return !target.runtime.takes_any_model; }
  const Quantizer& quantizer_of(std::size_t site) const {
    return reading.plan.quantizers[reading.plan.sites[site].quantizer];
  }
  const std::string& name_of_site(std::size_t site) const { return reading.plan.sites[site].value; }
  void violation(const char* rule, NodeId node, std::string message) const {
    found.violations.push_back({rule, graph.node(node).name(), std::move(message)});
  }
  void unfused(const char* rule, NodeId node, std::string message) const {
    found.unfused.push_back({rule, graph.node(node).name(), std::move(message)});
  }
};

/// Types, scales and zero points, each site on its own.
void check_sites(const RuleContext& context);
/// Each layer's weight and bias.
void check_layers(const RuleContext& context);

}  // namespace octile
