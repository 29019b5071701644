#pragma once

#include <memory>

#include "graph/graph.h"

namespace octile {

/// Infers types and shapes one node at a time, with libonnx's rules, so that a pass can interleave it with rewrites.
/// Nodes must come in the order of execution.
class Inference {
 public:
  explicit Inference(Graph& graph);
  Inference(const Inference&) = delete;
  Inference& operator=(const Inference&) = delete;
  ~Inference();

  /// Sets the node's outputs, and all that is in its bodies. What cannot be inferred stays as it was.
  void infer(NodeId id);
  /// The value's elements, if it is a constant or a list of sizes that are all known. Otherwise undefined.
  Tensor known_value(ValueId id) const;

  class State;

 private:
  std::unique_ptr<State> state_;
};

/// What a Constant node holds, in whichever attribute. Undefined for strings.
Tensor constant_node_value(const Node& node);

/// Infers for operators that libonnx has no rule for, or where its rule found no type or rank.
void guess_outputs(Graph& graph, const Node& node);

}  // namespace octile
