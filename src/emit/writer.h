#pragma once

// What the parts of the emitter share.

#include <map>
#include <unordered_map>

#include "graph/graph.h"
#include "octile/plan.h"
#include "targets/target.h"

namespace octile {

struct Writer {
  /// The constants that hold a quantizer's scales and zero points.
  struct Parameters {
    ValueId scale = kNone;
    ValueId zero_point = kNone;
  };

  Writer(Graph& changed, const Plan& from, const Target& for_target);

  const Quantizer& quantizer_of(const Site& site) const { return plan.quantizers[site.quantizer]; }
  Precision precision_of(const Node& node) const;
  /// Made on first use, and named after that site.
  Parameters parameters_of(const Site& site);

  Graph& graph;
  const Plan& plan;
  const Target& target;

 private:
  std::unordered_map<std::string, Precision> precisions_;
  std::map<std::size_t, Parameters> parameters_;
};

void write_activation_sites(Writer& writer);
/// Weights and biases, with the dynamic layers that read them.
void write_constant_sites(Writer& writer);
/// Keeps a runtime that rewrites eagerly from changing which layers are integer.
void guard_against_rewrites(Writer& writer);

}  // namespace octile
