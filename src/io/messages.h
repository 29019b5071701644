#pragma once

// ONNX's messages, each split into views of its parts. Every function throws wire::Malformed.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "graph/graph.h"

namespace octile {

using Views = std::vector<std::string_view>;

struct NodeMessage {
  std::string_view name, op, domain, overload;
  Views inputs, outputs, attributes;
  std::string extras;
};
NodeMessage split_node(std::string_view message);

struct GraphMessage {
  std::string_view name;
  Views nodes, initializers, sparse_initializers, inputs, outputs, value_infos;
};
GraphMessage split_graph(std::string_view message);

struct FunctionMessage {
  Views inputs, outputs, nodes, defaults;
};

struct ModelMessage {
  /// The extras hold the main graph's doc string and metadata too, as a graph with nothing else in it.
  ModelFacts facts;
  std::string_view graph;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, FunctionMessage> functions;

  /// Null unless the node calls one of the model's functions.
  const FunctionMessage* callee(const NodeMessage& node) const;
};
ModelMessage split_model(std::string_view message);

}  // namespace octile
