#pragma once

// What the parts of the emitter share. Sites that share a quantizer share its scale and zero point tensors.

#include <functional>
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
/// After the activations' sites.
void write_hard_sigmoids(Writer& writer);
/// Weights and biases, with the dynamic layers that read them. `written` is asked first, and may write a site itself.
void write_constant_sites(Writer& writer, const std::function<bool(const Site&)>& written);
/// Writes the site and returns true if it has blocks, only stores 4 bits, or is a table that a head reads transposed.
bool write_weights_by_rows(Writer& writer, const Site& site);

}  // namespace octile
