#pragma once

// libonnx's converter changes some models' answers, drops what it does not know, and needs all weights in one
// message. So each change of an operator's meaning or form has an adapter here, which edits the graph in place.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "graph/graph.h"

namespace octile {

/// One node on its way to a later opset.
class Upgrade {
 public:
  Upgrade(Graph& graph, NodeId id) : graph_(graph), id_(id) {}

  Graph& graph() const { return graph_; }
  Node& node() const { return graph_.node(id_); }
  ValueId input(std::size_t index) const { return node().input(index); }
  /// Of the first input.
  const Value& data() const;

  /// Removes the attribute.
  template <typename T>
  T take(const std::string& attribute, T fallback = {}) {
    T value = node().get(attribute, std::move(fallback));
    node().attributes.erase(attribute);
    return value;
  }
  /// Does nothing if the attribute is absent or empty.
  void move_list_to_input(const std::string& attribute, std::size_t index);
  void set_input(std::size_t index, ValueId value) { graph_.set_input(id_, index, value); }

  ValueId constant(const std::string& role, Tensor tensor);
  ValueId integers(const std::string& role, const std::vector<std::int64_t>& values);
  /// A scalar of the first input's type.
  ValueId number(const std::string& role, float value);

  /// Adds a node that comes out of this one, and returns its output.
  ValueId add(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes = {});
  NodeId add_in(BlockId block, const std::string& op, const std::vector<ValueId>& inputs, std::vector<ValueId> outputs,
                Attributes attributes = {});
  /// Puts a new node after an output, which the new node then produces. `rest` are its further inputs.
  void append(std::size_t output, const std::string& op, std::vector<ValueId> rest, Attributes attributes = {});
  /// Replaces the node with one of the same name and the same first `outputs` outputs.
  void become(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes = {},
              std::size_t outputs = 1);
  [[noreturn]] void refuse(std::string_view reason) const;

 private:
  Graph& graph_;
  NodeId id_;
};

struct Adapter {
  std::string_view op;
  std::int64_t version;  ///< the first opset with the new form
  void (*apply)(Upgrade&);
};

/// For operators that changed. Those of one operator are in the order of their versions.
std::span<const Adapter> changed_operators();
/// For operators that ONNX has dropped.
std::span<const Adapter> removed_operators();

}  // namespace octile
