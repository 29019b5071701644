#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <string>

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/inputs.h"
#include "runtime/session.h"

namespace octile {

/// The entry of a model's metadata that records its rewrites for speed.
inline constexpr const char* kRewritesKey = "octile.rewrites";

struct PrepareSettings {
  std::int64_t least_opset = 13, most_opset = 0;  ///< 0 for any
  /// False keeps every float tensor of the user's model, for statistics that must cover them all. Whatever this is,
  /// a value that keeps its name keeps its contents.
  bool fuse = true;
  /// Unfuses operators and gives odd products their usual form. Plans of the first version were made without that.
  bool exposes_layers = true;
  /// Turns weights that came in 8 bits back into floats, where their layers could then run in integer.
  bool restores_weights = false;
  SessionSettings session;  ///< for folding constants
};

/// How a model used 16-bit floats before it was widened.
struct HalfFloats {
  DataType type = DataType::undefined;  ///< undefined if it computed in none
  std::set<std::string> float32_nodes;  ///< that computed in float32 all the same
};

struct Prepared {
  Graph graph;
  bool rewritten = false;  ///< a rewrite ran whose result could differ, so `check_prepared` is due
  bool widened = false;    ///< the model computed in 16-bit floats
  HalfFloats halves;
};

/// The float32 model that planning starts from: a recent opset, constants folded, batch norms and constant scales and
/// shifts folded into their layers, types and shapes inferred. Inputs and outputs keep their names and types. Nodes
/// keep their names, `origins` lists what was folded into them, and frozen nodes are left as they are.
Prepared prepare(const Graph& original, const PrepareSettings& settings, Monitor& monitor);

/// CPU runtimes have next to no bfloat16 kernels, so such a model is widened before it serves as a reference.
void make_runnable(Graph& model, Monitor& monitor);

/// Runs both models on the sample, one after the other, and throws if an output differs by more than rounding.
void check_prepared(const Graph& original, const Prepared& prepared, const Sample& sample, SessionSettings settings);

}  // namespace octile
