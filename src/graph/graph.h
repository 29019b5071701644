#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "graph/name_index.h"
#include "octile/tensor.h"

namespace octile {

// Ids index one table each for the whole model, the bodies of If, Loop and Scan included. They are never reused.
using ValueId = std::int32_t;
using NodeId = std::int32_t;
using BlockId = std::int32_t;
inline constexpr std::int32_t kNone = -1;
inline constexpr BlockId kMainBlock = 0;

struct Dimension {
  std::int64_t size = -1;  ///< negative when open
  std::string symbol;
  bool known() const { return size >= 0; }
  bool operator==(const Dimension&) const = default;
};
using Dimensions = std::vector<Dimension>;

struct Use {
  NodeId node = kNone;
  int input = 0;
  bool operator==(const Use&) const = default;
};

class Value {
 public:
  DataType type = DataType::undefined;  ///< undefined if unknown or not a tensor
  std::optional<Dimensions> shape;      ///< absent if even the rank is unknown
  Tensor constant;                      ///< defined for a weight, which has no producer and which every block sees
  bool is_tied =
      false;  ///< a weight that the file holds once for a table too, so that nothing may rescale or retune it
  std::string declaration;  ///< a model or body input's or output's serialised ValueInfoProto, as it came

  const std::string& name() const { return name_; }
  NodeId producer() const { return producer_; }
  const std::vector<Use>& uses() const { return uses_; }
  bool is_constant() const { return constant.defined(); }
  /// Of the model or of a body.
  bool is_output() const { return output_count_ > 0; }
  bool is_input() const { return input_of_ != kNone; }
  std::optional<std::size_t> rank() const { return shape ? std::optional(shape->size()) : std::nullopt; }
  /// The shape, if every dimension is known.
  std::optional<Shape> fixed_shape() const;

 private:
  friend class Graph;
  std::string name_;
  NodeId producer_ = kNone;
  BlockId input_of_ = kNone;
  int output_count_ = 0;
  std::vector<Use> uses_;
};

struct Body {
  BlockId block = kNone;
};
/// A serialised AttributeProto of a kind that octile only carries along.
struct OpaqueAttribute {
  std::string bytes;
};
using Attribute = std::variant<std::int64_t, float, std::string, Tensor, std::vector<std::int64_t>, std::vector<float>,
                               std::vector<std::string>, Body, OpaqueAttribute>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

class Node {
 public:
  std::string op;
  std::string domain;  ///< empty for ONNX's own
  Attributes attributes;
  std::vector<std::string> origins;  ///< other nodes of the user's model that this one stands for, or came out of
  bool frozen = false;               ///< excluded by the user: nothing may rewrite it
  bool joins_integers =
      false;           ///< worth running in integer even if a constant or a small operand must be quantized for it
  std::string extras;  ///< serialised NodeProto fields that octile only carries along

  const std::string& name() const { return name_; }
  /// An omitted optional input or output is kNone.
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  ValueId input(std::size_t index) const { return index < inputs_.size() ? inputs_[index] : kNone; }
  ValueId output(std::size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : kNone; }
  BlockId block() const { return block_; }
  bool alive() const { return block_ != kNone; }
  /// Whether it is ONNX's own operator of that name.
  bool is(std::string_view standard_op) const { return op == standard_op && domain.empty(); }
  std::vector<BlockId> bodies() const;

  /// Null if absent or of another type.
  template <typename T>
  const T* find(std::string_view attribute) const {
    const auto found = attributes.find(attribute);
    return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
  }
  template <typename T>
  T get(std::string_view attribute, T fallback = {}) const {
    const T* found = find<T>(attribute);
    return found != nullptr ? *found : fallback;
  }
  std::int64_t integer(std::string_view attribute, std::int64_t fallback) const { return get(attribute, fallback); }

 private:
  friend class Graph;
  std::string name_;
  BlockId block_ = kNone;
  std::vector<ValueId> inputs_, outputs_;
  std::vector<std::size_t> use_slots_;  // where each input lists this node among its uses
};

/// The main graph, or a body.
class Block {
 public:
  std::string name;

  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  NodeId owner() const { return owner_; }

 private:
  friend class Graph;
  std::vector<ValueId> inputs_, outputs_;
  NodeId owner_ = kNone;
};

/// What a model holds besides its graph.
struct ModelFacts {
  std::int64_t ir_version = 8;
  std::map<std::string, std::int64_t> opsets;  ///< by domain; ONNX's own is ""
  std::vector<std::pair<std::string, std::string>> metadata;
  std::string extras;                         ///< serialised ModelProto fields that octile only carries along
  std::vector<std::string> defaulted_inputs;  ///< inputs with default values, which were read as constants
  std::string label;                          ///< what messages call the model: its file name
  std::uint64_t stored_bytes = 0;             ///< of the files that it was read from
};

/// A model. Names of values, and of nodes, are unique across all blocks. A copy shares the weights.
/// Nodes keep no order, so they can be added anywhere; see graph/order.h. References survive additions.
/// Every edit takes constant time, or time in proportion to the uses that it moves.
class Graph {
 public:
  Graph() : blocks_(1) {}

  ModelFacts facts;
  std::int64_t opset() const;

  Value& value(ValueId id) { return values_[static_cast<std::size_t>(id)]; }
  const Value& value(ValueId id) const { return values_[static_cast<std::size_t>(id)]; }
  Node& node(NodeId id) { return nodes_[static_cast<std::size_t>(id)]; }
  const Node& node(NodeId id) const { return nodes_[static_cast<std::size_t>(id)]; }
  Block& block(BlockId id) { return blocks_[static_cast<std::size_t>(id)]; }
  const Block& block(BlockId id) const { return blocks_[static_cast<std::size_t>(id)]; }
  /// One more than the largest id, removed entries included: the size for a table indexed by id.
  std::size_t value_limit() const { return values_.size(); }
  std::size_t node_limit() const { return nodes_.size(); }
  std::size_t block_limit() const { return blocks_.size(); }

  const std::vector<ValueId>& inputs() const { return block(kMainBlock).inputs(); }
  const std::vector<ValueId>& outputs() const { return block(kMainBlock).outputs(); }
  /// kNone if there is none.
  ValueId find_value(const std::string& name) const;
  NodeId find_node(const std::string& name) const;
  /// Null for kNone and for a value that is computed.
  const Tensor* constant(ValueId id) const;
  /// Null for kNone, an input or a constant.
  const Node* producer(ValueId id) const;
  /// The one node that reads the value, if it is read once and is no output. Otherwise kNone.
  NodeId sole_reader(ValueId id) const;
  /// Where the value is defined. kMainBlock for a constant.
  BlockId block_of(ValueId id) const;

  /// A name that is taken gets a numeric suffix, here and for nodes.
  ValueId add_value(const std::string& name, DataType type = DataType::undefined);
  /// A new value with another's type and shape.
  ValueId add_value_like(ValueId other, const std::string& name);
  ValueId add_constant(const std::string& name, Tensor tensor);
  /// Turns a value that has no producer into a constant, or gives a constant new contents.
  void set_constant(ValueId id, Tensor tensor);
  /// The node becomes the owner of the bodies among its attributes.
  NodeId add_node(BlockId block, const std::string& name, std::string op, const std::vector<ValueId>& inputs,
                  std::vector<ValueId> outputs, Attributes attributes = {}, std::string domain = "");
  /// Adds a node with one new output, called `name`_output, and returns that.
  ValueId add_op(BlockId block, const std::string& name, std::string op, const std::vector<ValueId>& inputs,
                 DataType type, Attributes attributes = {}, std::string domain = "");
  BlockId add_block();

  void set_inputs(BlockId block, std::vector<ValueId> values);
  void set_outputs(BlockId block, std::vector<ValueId> values);
  /// Grows the node's inputs as needed.
  void set_input(NodeId node, std::size_t index, ValueId value);
  /// The node's former output is left without a producer.
  void set_output(NodeId node, std::size_t index, ValueId value);
  /// Makes every node that reads `from` read `to`. Outputs of blocks stay as they are.
  void replace_uses(ValueId from, ValueId to);
  /// Gives the producer of `id` a new output of the same type and returns it, so that nodes can be put between the
  /// two while the readers and the name stay.
  ValueId detach_producer(ValueId id, const std::string& name);
  /// Also removes its bodies. Its outputs are left without a producer.
  void remove_node(NodeId id);
  void swap_names(ValueId a, ValueId b);

 private:
  std::deque<Value> values_;
  std::deque<Node> nodes_;
  std::deque<Block> blocks_;
  std::vector<std::vector<NodeId>> members_{1};  // every node ever added to each block
  NameIndex value_names_, node_names_;
};

/// Adds the entry to the model's metadata, or replaces one of that key.
void set_metadata(Graph& graph, const std::string& key, std::string value);
/// Null if there is no such entry.
const std::string* find_metadata(const Graph& graph, std::string_view key);

}  // namespace octile
