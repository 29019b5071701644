#include "graph/graph.h"

#include <algorithm>

namespace octile {

std::optional<Shape> Value::fixed_shape() const {
  if (!shape || !std::ranges::all_of(*shape, &Dimension::known)) return std::nullopt;
  Shape sizes;
  for (const Dimension& dimension : *shape) sizes.push_back(dimension.size);
  return sizes;
}

std::vector<BlockId> Node::bodies() const {
  std::vector<BlockId> blocks;
  for (const auto& entry : attributes) {
    if (const auto* body = std::get_if<Body>(&entry.second)) blocks.push_back(body->block);
  }
  return blocks;
}

ValueId Graph::find_value(const std::string& name) const { return value_names_.find(name, values_); }

NodeId Graph::find_node(const std::string& name) const { return node_names_.find(name, nodes_); }

std::int64_t Graph::opset() const {
  const auto found = facts.opsets.find("");
  return found == facts.opsets.end() ? 0 : found->second;
}

const Tensor* Graph::constant(ValueId id) const {
  return id != kNone && value(id).is_constant() ? &value(id).constant : nullptr;
}

const Node* Graph::producer(ValueId id) const {
  return id != kNone && value(id).producer_ != kNone ? &node(value(id).producer_) : nullptr;
}

NodeId Graph::sole_reader(ValueId id) const {
  if (id == kNone) return kNone;
  const Value& read = value(id);
  return read.uses_.size() == 1 && !read.is_output() ? read.uses_[0].node : kNone;
}

BlockId Graph::block_of(ValueId id) const {
  if (const Node* maker = producer(id)) return maker->block_;
  return value(id).is_input() ? value(id).input_of_ : kMainBlock;
}

ValueId Graph::add_value(const std::string& name, DataType type) {
  const auto id = static_cast<ValueId>(values_.size());
  std::string unique = value_names_.claim(name, values_);
  Value& added = values_.emplace_back();
  added.name_ = std::move(unique);
  added.type = type;
  return id;
}

ValueId Graph::add_value_like(ValueId other, const std::string& name) {
  const ValueId id = add_value(name, value(other).type);
  value(id).shape = value(other).shape;
  return id;
}

ValueId Graph::add_constant(const std::string& name, Tensor tensor) {
  const ValueId id = add_value(name);
  set_constant(id, std::move(tensor));
  return id;
}

void Graph::set_constant(ValueId id, Tensor tensor) {
  Value& changed = value(id);
  changed.type = tensor.type();
  changed.shape.emplace();
  for (const std::int64_t size : tensor.shape()) changed.shape->push_back({.size = size});
  changed.constant = std::move(tensor);
}

NodeId Graph::add_node(BlockId block, const std::string& name, std::string op, const std::vector<ValueId>& inputs,
                       std::vector<ValueId> outputs, Attributes attributes, std::string domain) {
  const auto id = static_cast<NodeId>(nodes_.size());
  std::string unique = node_names_.claim(name.empty() ? op : name, nodes_);
  Node& added = nodes_.emplace_back();
  added.name_ = std::move(unique);
  added.op = std::move(op);
  added.domain = std::move(domain);
  added.attributes = std::move(attributes);
  added.block_ = block;
  added.outputs_ = std::move(outputs);
  members_[static_cast<std::size_t>(block)].push_back(id);
  for (std::size_t i = 0; i < inputs.size(); ++i) set_input(id, i, inputs[i]);
  for (const ValueId output : added.outputs_) {
    if (output != kNone) value(output).producer_ = id;
  }
  for (const BlockId body : added.bodies()) this->block(body).owner_ = id;
  if (!added.domain.empty()) facts.opsets.try_emplace(added.domain, 1);
  return id;
}

ValueId Graph::add_op(BlockId block, const std::string& name, std::string op, const std::vector<ValueId>& inputs,
                      DataType type, Attributes attributes, std::string domain) {
  const ValueId output = add_value(name + "_output", type);
  add_node(block, name, std::move(op), inputs, {output}, std::move(attributes), std::move(domain));
  return output;
}

BlockId Graph::add_block() {
  blocks_.emplace_back();
  members_.emplace_back();
  return static_cast<BlockId>(blocks_.size() - 1);
}

void Graph::set_inputs(BlockId block, std::vector<ValueId> values) {
  for (const ValueId old : this->block(block).inputs_) value(old).input_of_ = kNone;
  for (const ValueId id : values) value(id).input_of_ = block;
  this->block(block).inputs_ = std::move(values);
}

void Graph::set_outputs(BlockId block, std::vector<ValueId> values) {
  for (const ValueId old : this->block(block).outputs_) --value(old).output_count_;
  for (const ValueId id : values) ++value(id).output_count_;
  this->block(block).outputs_ = std::move(values);
}

void Graph::set_input(NodeId node, std::size_t index, ValueId value) {
  Node& reader = this->node(node);
  if (index >= reader.inputs_.size()) {
    reader.inputs_.resize(index + 1, kNone);
    reader.use_slots_.resize(index + 1);
  }
  if (const ValueId old = reader.inputs_[index]; old != kNone) {
    std::vector<Use>& uses = this->value(old).uses_;
    const Use moved = uses.back();
    const std::size_t slot = reader.use_slots_[index];
    uses[slot] = moved;
    this->node(moved.node).use_slots_[static_cast<std::size_t>(moved.input)] = slot;
    uses.pop_back();
  }
  reader.inputs_[index] = value;
  if (value == kNone) return;
  reader.use_slots_[index] = this->value(value).uses_.size();
  this->value(value).uses_.push_back({node, static_cast<int>(index)});
}

void Graph::set_output(NodeId node, std::size_t index, ValueId value) {
  std::vector<ValueId>& outputs = this->node(node).outputs_;
  if (index >= outputs.size()) outputs.resize(index + 1, kNone);
  if (outputs[index] != kNone && this->value(outputs[index]).producer_ == node) {
    this->value(outputs[index]).producer_ = kNone;
  }
  outputs[index] = value;
  if (value != kNone) this->value(value).producer_ = node;
}

void Graph::replace_uses(ValueId from, ValueId to) {
  for (const Use use : std::vector(value(from).uses_)) set_input(use.node, static_cast<std::size_t>(use.input), to);
}

ValueId Graph::detach_producer(ValueId id, const std::string& name) {
  const NodeId maker = value(id).producer_;
  const std::vector<ValueId>& outputs = node(maker).outputs_;
  const ValueId inner = add_value_like(id, name);
  set_output(maker, static_cast<std::size_t>(std::ranges::find(outputs, id) - outputs.begin()), inner);
  return inner;
}

void Graph::remove_node(NodeId id) {
  Node& removed = node(id);
  if (!removed.alive()) return;
  for (const BlockId body : removed.bodies()) {
    if (block(body).owner_ != id) continue;  // another node has taken it over
    set_outputs(body, {});
    for (const NodeId inner : members_[static_cast<std::size_t>(body)]) remove_node(inner);
  }
  for (std::size_t i = 0; i < removed.inputs_.size(); ++i) set_input(id, i, kNone);
  for (std::size_t i = 0; i < removed.outputs_.size(); ++i) set_output(id, i, kNone);
  node_names_.release(id, nodes_);
  removed.block_ = kNone;
}

void Graph::swap_names(ValueId a, ValueId b) {
  value_names_.swap(a, b, values_);
  std::swap(value(a).name_, value(b).name_);
}

void set_metadata(Graph& graph, const std::string& key, std::string value) {
  std::erase_if(graph.facts.metadata, [&](const auto& entry) { return entry.first == key; });
  graph.facts.metadata.emplace_back(key, std::move(value));
}

const std::string* find_metadata(const Graph& graph, std::string_view key) {
  const auto found = std::ranges::find(graph.facts.metadata, key, &std::pair<std::string, std::string>::first);
  return found == graph.facts.metadata.end() ? nullptr : &found->second;
}

}  // namespace octile
