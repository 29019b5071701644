#include "prepare/upgrade.h"

#include "base/fail.h"
#include "graph/convert.h"

namespace octile {

const Value& Upgrade::data() const {
  if (input(0) == kNone) refuse("it has no input");
  return graph_.value(input(0));
}

void Upgrade::move_list_to_input(const std::string& attribute, std::size_t index) {
  const auto values = take<std::vector<std::int64_t>>(attribute);
  if (!values.empty()) set_input(index, integers(attribute, values));
}

ValueId Upgrade::constant(const std::string& role, Tensor tensor) {
  return graph_.add_constant(node().name() + "_" + role, std::move(tensor));
}

ValueId Upgrade::integers(const std::string& role, const std::vector<std::int64_t>& values) {
  return constant(role, Tensor::of({std::ssize(values)}, values));
}

ValueId Upgrade::number(const std::string& role, float value) {
  const DataType type = data().type == DataType::undefined ? DataType::float32 : data().type;
  return constant(role, converted(Tensor::scalar(value), type));
}

NodeId Upgrade::add_in(BlockId block, const std::string& op, const std::vector<ValueId>& inputs,
                       std::vector<ValueId> outputs, Attributes attributes) {
  const NodeId id =
      graph_.add_node(block, node().name() + "/" + op, op, inputs, std::move(outputs), std::move(attributes));
  Node& added = graph_.node(id);
  added.origins = node().origins;
  added.origins.push_back(node().name());
  added.frozen = node().frozen;
  return id;
}

ValueId Upgrade::add(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes) {
  const ValueId output = graph_.add_value(node().name() + "/" + op + "_output");
  add_in(node().block(), op, inputs, {output}, std::move(attributes));
  return output;
}

void Upgrade::append(std::size_t output, const std::string& op, std::vector<ValueId> rest, Attributes attributes) {
  const ValueId result = node().output(output);
  if (result == kNone) return;
  const ValueId inner = graph_.add_value(node().name() + "_inner");
  graph_.set_output(id_, output, inner);
  rest.insert(rest.begin(), inner);
  add_in(node().block(), op, rest, {result}, std::move(attributes));
}

void Upgrade::become(const std::string& op, const std::vector<ValueId>& inputs, Attributes attributes,
                     std::size_t outputs) {
  const Node old = node();
  std::vector<ValueId> kept = old.outputs();
  kept.resize(outputs, kNone);
  graph_.remove_node(id_);
  id_ = graph_.add_node(old.block(), old.name(), op, inputs, std::move(kept), std::move(attributes));
  node().origins = old.origins;
  node().frozen = old.frozen;
  node().extras = old.extras;
}

void Upgrade::refuse(std::string_view reason) const {
  fail_input("cannot convert the {} node '{}' of '{}' from opset {}: {}. Export the model with a later opset",
             node().op, node().name(), graph_.facts.label, graph_.opset(), reason);
}

}  // namespace octile
