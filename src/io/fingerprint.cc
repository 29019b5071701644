#include "base/fail.h"
#include "base/hash.h"
#include "graph/order.h"
#include "io/attributes.h"
#include "io/onnx.h"

namespace octile {
namespace {

class Hasher {
 public:
  explicit Hasher(const Graph& graph) : graph_(graph), orders_(block_orders(graph)), seen_(graph.value_limit()) {}

  std::uint64_t hash() {
    add(graph_.opset());
    for (const ValueId id : graph_.inputs()) add_type(graph_.value(id));
    add_block(kMainBlock);
    return state_;
  }

 private:
  void add(std::string_view word) { state_ = hash_text(word, state_); }
  void add(std::int64_t number) { state_ = hash_bytes(std::as_bytes(std::span(&number, 1)), state_); }

  void add_type(const Value& value) {
    add(static_cast<std::int64_t>(value.type));
    for (const Dimension& dimension : value.shape.value_or(Dimensions())) add(dimension.size);
  }

  void add_tensor(const Tensor& tensor) {
    add(static_cast<std::int64_t>(tensor.type()));
    for (const std::int64_t size : tensor.shape()) add(size);
    wire::stream(tensor, [&](std::string_view piece) { add(piece); });
  }

  void add_values(const std::vector<ValueId>& ids) {
    add(std::ssize(ids));
    for (const ValueId id : ids) {
      add(id == kNone ? std::string_view() : graph_.value(id).name());
      if (graph_.constant(id) == nullptr || seen_[id]) continue;
      seen_[id] = true;
      add_tensor(graph_.value(id).constant);
    }
  }

  void add_node(const Node& node) {
    add(node.name());
    add(node.op);
    add(node.domain);
    add_values(node.inputs());
    add_values(node.outputs());
    for (const auto& [name, attribute] : node.attributes) {
      add(name);
      if (const auto* body = std::get_if<Body>(&attribute)) {
        add_block(body->block);
      } else if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
        add_tensor(*tensor);
      } else {
        add(encode_plain_attribute("", attribute).str());
      }
    }
  }

  void add_block(BlockId block) {
    add_values(graph_.block(block).inputs());
    for (const NodeId id : orders_[block]) add_node(graph_.node(id));
    add_values(graph_.block(block).outputs());
  }

  const Graph& graph_;
  std::vector<std::vector<NodeId>> orders_;
  std::vector<bool> seen_;
  std::uint64_t state_ = 0;
};

}  // namespace

std::string fingerprint(const Graph& graph) { return text("{:016x}", Hasher(graph).hash()); }

}  // namespace octile
