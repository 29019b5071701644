#pragma once

#include <cstdint>
#include <span>

#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/inputs.h"
#include "runtime/session.h"

namespace octile {

/// The entry of a model's metadata that records its rewrites for speed.
inline constexpr const char* kRewritesKey = "octile.rewrites";

struct PrepareSettings {
  std::int64_t least_opset = 13;
  /// False keeps every float tensor of the user's model, for statistics that must cover them all. Whatever this is,
  /// a value that keeps its name keeps its contents.
  bool fuse = true;
  SessionSettings session;  ///< for folding constants
};

struct Prepared {
  Graph graph;
  bool rewritten = false;  ///< a rewrite ran whose result could differ, so `check_prepared` is due
  bool widened = false;    ///< the model computed in 16-bit floats
};

/// The float32 model that planning starts from: a recent opset, constants folded, batch norms and constant scales and
/// shifts folded into their layers, types and shapes inferred. Inputs and outputs keep their names and types. Nodes
/// keep their names, `origins` lists what was folded into them, and frozen nodes are left as they are.
Prepared prepare(const Graph& original, const PrepareSettings& settings, Monitor& monitor);

/// Runs both models on the sample, one after the other, and throws if an output differs by more than rounding.
void check_prepared(const Graph& original, const Prepared& prepared, const Sample& sample,
                    const SessionSettings& settings);

}  // namespace octile
