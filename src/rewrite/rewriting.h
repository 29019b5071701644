#pragma once

// The model while it is rewritten, with the questions and edits that several rewrites share.

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "graph/elementwise.h"
#include "graph/layers.h"
#include "rewrite/lineage.h"

namespace octile {

using Integers = std::vector<std::int64_t>;

class Rewriting {
 public:
  Rewriting(const Graph& prepared, std::span<const std::string> spared);

  /// False for kNone, for a removed node, for one inside a body, and for one that the user's rules hold in place.
  bool may_change(NodeId id) const;
  /// The nodes that may change now, in the order of execution. Ask again of each, since an edit may have removed it.
  std::vector<NodeId> candidates() const;
  /// The node, if it is ONNX's operator of that name and may change. Otherwise null.
  const Node* changeable(NodeId id, std::string_view op) const;
  /// The layer, if the node is a Conv that may change and whose weight and bias are constants.
  std::optional<Layer> convolution(NodeId id) const;
  /// The longest run of scalar functions after the value that may all change, if it leaves the rank as it is.
  Chain functions_after(ValueId source) const;

  /// Removes the nodes, and gives their names and origins for the nodes that replace them.
  std::vector<std::string> remove(std::span<const NodeId> nodes);
  /// Adds a node to the main graph. It stands for the user's nodes named in `origins`.
  NodeId add(const std::string& name, std::string op, const std::vector<ValueId>& inputs, ValueId output,
             std::span<const std::string> origins, Attributes attributes = {});
  /// Copies `count` channels of the source into `output`.
  void add_slice(ValueId source, std::size_t first, std::size_t count, ValueId output,
                 std::span<const std::string> origins);
  /// Makes the nodes read and write other forms of their values.
  void move_nodes(std::span<const NodeId> nodes, const std::map<ValueId, ValueId>& forms);
  ValueId add_integers(const std::string& name, const Integers& values);

  /// A new value, without a producer, whose channels are copies of those given.
  ValueId value_of_channels(const std::string& name, std::vector<ChannelSource> channels);
  /// A new value that is a function of the source, number by number.
  ValueId value_of_function(const std::string& name, ValueId source, std::function<float(float)> function);
  /// A new value that is `scale` times the source plus `shift`.
  ValueId value_of_line(const std::string& name, ValueId source, float scale, float shift);
  /// A new value that holds the source's numbers in another shape, with the channels on `axis`.
  ValueId value_in_shape(const std::string& name, ValueId source, Dimensions shape, int source_axis, int axis);

  Graph graph;
  std::vector<Lineage> lineages;

 private:
  std::vector<bool> spared_;  // by node
};

/// The size of axis 1 of a float32 tensor with at least one axis after it. 0 if that is open, or for another value.
std::size_t channel_count(const Graph& graph, ValueId id);
/// `count` of the value's channels in a row.
std::vector<ChannelSource> channels_of(ValueId value, std::size_t first, std::size_t count);
/// The node's own name and its origins.
std::vector<std::string> names_of(const Node& node);

/// Whether a list attribute is absent or holds only that number.
bool holds_only(const Node& node, std::string_view attribute, std::int64_t number);
/// Whether a convolution may read outside its input.
bool is_padded(const Node& convolution);
/// The axis attribute, counted from the front of the node's first input. Negative if its rank is not known.
std::int64_t axis_of(const Graph& graph, const Node& node, std::int64_t fallback);

/// What a Slice takes along one axis. The numbers are as the node has them, so they may lie outside the tensor.
struct Stride {
  std::int64_t axis = 0, start = 0, end = 0, step = 1;
};
/// Nothing unless the node is a Slice with constant bounds, of a tensor of known rank.
std::optional<std::vector<Stride>> strides_of(const Graph& graph, const Node& slice);

/// The axes in their order once those from `first` to before `rest` have moved to the end.
Integers moved_last(std::size_t rank, std::size_t first, std::size_t rest);

/// The tensor's entries along one axis, in the given order. An index may repeat.
Tensor take(const Tensor& tensor, std::size_t axis, std::span<const std::size_t> indices);

}  // namespace octile
