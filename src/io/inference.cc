#include "io/inference.h"

#include <onnx/defs/schema.h>

#include <algorithm>
#include <deque>
#include <utility>

#include "graph/convert.h"
#include "graph/order.h"
#include "io/attributes.h"
#include "io/declarations.h"
#include "io/encode.h"
#include "io/fields.h"
#include "io/limits.h"
#include "io/onnx.h"
#include "io/schemas.h"

namespace octile {
namespace {

using onnx::TensorShapeProto;
using onnx::TypeProto;

constexpr std::size_t kMostReadElements = 65536;  // no rule reads the elements of a longer tensor

bool holds_sizes(const Value& value) {
  return (value.type == DataType::int64 || value.type == DataType::int32) && value.shape && value.shape->size() <= 1;
}

bool is_long_list(const Value& value) {
  return holds_sizes(value) && value.rank() == 1 && std::cmp_greater(value.shape->front().size, kMostReadElements);
}

void write_type(const Value& value, TypeProto& type) {
  auto& tensor = *type.mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(value.type));
  if (!value.shape) return;
  TensorShapeProto& shape = *tensor.mutable_shape();
  for (const Dimension& dimension : *value.shape) {
    auto& added = *shape.add_dim();
    if (dimension.known()) {
      added.set_dim_value(dimension.size);
    } else if (!dimension.symbol.empty()) {
      added.set_dim_param(dimension.symbol);
    }
  }
}

Dimensions dimensions_of(const TensorShapeProto& shape) {
  Dimensions dimensions;
  for (const auto& dimension : shape.dim()) {
    dimensions.push_back({dimension.has_dim_value() ? std::max<std::int64_t>(dimension.dim_value(), -1) : -1,
                          std::string(dimension.dim_param())});
  }
  return dimensions;
}

/// Fills the open sizes of `shape` from `other`, if their ranks agree.
void fill_open(std::optional<Dimensions>& shape, const std::optional<Dimensions>& other) {
  if (!shape) shape = other;
  if (!shape || !other || shape->size() != other->size()) return;
  for (std::size_t i = 0; i < shape->size(); ++i) {
    const Dimension& known = (*other)[i];
    if (!(*shape)[i].known() && (known.known() || !known.symbol.empty())) (*shape)[i] = known;
  }
}

/// Rules divide by these, or index with them, unchecked.
bool has_possible_counts(const Node& node, const Tensor& second_input) {
  if (node.is("SplitToSequence") && second_input.size() == 1 && to_integers(second_input)[0] < 1) return false;
  constexpr std::int64_t kMost = 1 << 24;
  for (const char* name : {"blocksize", "group", "kv_num_heads", "num_outputs", "q_num_heads"}) {
    if (const std::int64_t count = node.integer(name, 1); count < 1 || count > kMost) return false;
  }
  const auto is_index = [](std::int64_t index) { return index >= 0 && index <= kMost; };
  return is_index(node.integer("batch_dims", 0)) && is_index(node.integer("num_scan_inputs", 0));
}

/// libonnx's rules trust that the checker has seen the node.
bool fits(const onnx::OpSchema& schema, const Node& node) {
  const auto inputs = std::ssize(node.inputs());
  const auto outputs = std::ssize(node.outputs());
  if (inputs < schema.min_input() || inputs > schema.max_input()) return false;
  if (outputs < schema.min_output() || outputs > schema.max_output()) return false;
  for (std::size_t i = 0; i < node.inputs().size(); ++i) {
    const auto& formal = schema.inputs()[std::min(i, schema.inputs().size() - 1)];
    if (node.input(i) == kNone && formal.GetOption() == onnx::OpSchema::Single) return false;
  }
  return std::ranges::all_of(schema.attributes(), [&](const auto& entry) {
    return !entry.second.required || node.attributes.contains(entry.first);
  });
}

}  // namespace

class Inference::State {
 public:
  explicit State(Graph& inferred) : graph(inferred) {}

  void infer(NodeId id);
  void infer_block(BlockId block);
  Tensor known_value(ValueId id) const;

  TypeProto type_of(ValueId id) const {
    const Value& value = graph.value(id);
    TypeProto type;
    if (value.type != DataType::undefined) {
      write_type(value, type);
    } else if (const auto found = containers_.find(id); found != containers_.end()) {
      type = found->second;
    } else if (!type.ParseFromString(std::string(wire::find(value.declaration, field::value_info::kType).bytes))) {
      type.Clear();
    }
    return type;
  }

  void store(ValueId id, const TypeProto& type, bool with_shape) {
    if (!type.has_tensor_type()) {
      if (with_shape && type.value_case() != TypeProto::VALUE_NOT_SET) containers_[id] = type;
      return;
    }
    Value& value = graph.value(id);
    const auto& tensor = type.tensor_type();
    if (tensor.elem_type() != 0) value.type = static_cast<DataType>(tensor.elem_type());
    if (with_shape && tensor.has_shape() && static_cast<std::size_t>(tensor.shape().dim_size()) <= kMostRank) {
      value.shape = dimensions_of(tensor.shape());
    }
  }

  Graph& graph;
  std::unordered_map<ValueId, TensorShapeProto> sizes;  // the elements of short integer lists, as far as known

 private:
  std::unordered_map<ValueId, TypeProto> containers_;  // sequences, maps and optionals
  std::vector<std::vector<NodeId>> orders_;
};

namespace {

class BodyInferencer final : public onnx::GraphInferencer {
 public:
  BodyInferencer(Inference::State& state, BlockId block) : state_(state), block_(block) {}

  std::vector<const TypeProto*> doInferencing(const std::vector<const TypeProto*>& types,
                                              const std::vector<const onnx::TensorProto*>& /*data*/) override {
    const Block& block = state_.graph.block(block_);
    for (std::size_t i = 0; i < std::min(types.size(), block.inputs().size()); ++i) {
      if (types[i] != nullptr) state_.store(block.inputs()[i], *types[i], true);
    }
    state_.infer_block(block_);
    done = true;
    std::vector<const TypeProto*> results;
    results.reserve(block.outputs().size());
    for (const ValueId id : block.outputs()) results.push_back(&outputs_.emplace_back(state_.type_of(id)));
    return results;
  }

  bool done = false;

 private:
  Inference::State& state_;
  BlockId block_;
  std::deque<TypeProto> outputs_;
};

/// Shows one node to libonnx. Messages are made only for what a rule asks for.
class NodeContext final : public onnx::InferenceContext {
 public:
  NodeContext(Inference::State& state, const Node& node) : outputs(node.outputs().size()), state_(state), node_(node) {
    for (const ValueId id : node.inputs()) {
      TypeProto& type = inputs_.emplace_back(id == kNone ? TypeProto() : state.type_of(id));
      // A rule may make one dimension for each element of a list of sizes, so it is not told of an absurd length.
      if (id != kNone && is_long_list(state.graph.value(id))) {
        type.mutable_tensor_type()->mutable_shape()->mutable_dim(0)->Clear();
      }
    }
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto found = node_.attributes.find(name);
    if (found == node_.attributes.end()) return nullptr;
    onnx::AttributeProto& proto = attributes_.emplace_back();
    if (const auto* tensor = std::get_if<Tensor>(&found->second)) {
      proto.set_type(onnx::AttributeProto::TENSOR);
      write_tensor(*tensor, *proto.mutable_t());
    } else if (!std::holds_alternative<Body>(found->second) &&
               !proto.ParseFromString(encode_plain_attribute(name, found->second).str())) {
      return nullptr;
    }
    return &proto;
  }

  std::size_t getNumInputs() const override { return inputs_.size(); }
  const TypeProto* getInputType(std::size_t index) const override {
    return node_.inputs().at(index) == kNone ? nullptr : &inputs_[index];
  }
  std::size_t getNumOutputs() const override { return outputs.size(); }
  TypeProto* getOutputType(std::size_t index) override { return &outputs.at(index); }
  const onnx::SparseTensorProto* getInputSparseData(std::size_t /*index*/) const override { return nullptr; }

  const onnx::TensorProto* getInputData(std::size_t index) const override {
    const Tensor tensor = state_.known_value(node_.input(index));
    if (!tensor.defined() || tensor.size() > kMostReadElements) return nullptr;
    write_tensor(tensor, tensors_.emplace_back());
    return &tensors_.back();
  }

  const TensorShapeProto* getSymbolicInput(std::size_t index) const override {
    const ValueId id = node_.input(index);
    if (id == kNone || !holds_sizes(state_.graph.value(id))) return nullptr;
    const std::optional<Shape> shape = state_.graph.value(id).fixed_shape();
    if (!shape || element_count(*shape) > kMostRank) return nullptr;
    TensorShapeProto& sizes = lists_.emplace_back();
    if (const Tensor tensor = state_.known_value(node_.input(index)); tensor.defined()) {
      for (const std::int64_t size : to_integers(tensor)) sizes.add_dim()->set_dim_value(size);
    } else if (const auto found = state_.sizes.find(id); found != state_.sizes.end()) {
      return &found->second;
    } else {
      for (std::size_t i = element_count(*shape); i > 0; --i) sizes.add_dim();
    }
    return &sizes;
  }

  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string& name) override {
    const Body* body = node_.find<Body>(name);
    if (body == nullptr) throw std::runtime_error("no such body");
    return &bodies.try_emplace(body->block, state_, body->block).first->second;
  }

  /// Whether the rule ran to its end. If not, the outputs' types still hold, but not their shapes.
  bool run(const onnx::OpSchema& schema) {
    try {
      schema.GetTypeAndShapeInferenceFunction()(*this);
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }

  std::vector<TypeProto> outputs;
  std::map<BlockId, BodyInferencer> bodies;

 private:
  static void write_tensor(const Tensor& tensor, onnx::TensorProto& proto) {
    proto.set_data_type(static_cast<int>(tensor.type()));
    for (const std::int64_t size : tensor.shape()) proto.add_dims(size);
    if (tensor.origin() != nullptr && is_float(tensor.type())) return;  // a weight: leave its pages alone
    if (tensor.size() <= kMostReadElements) proto.set_raw_data(tensor.bytes().data(), tensor.bytes().size());
  }

  Inference::State& state_;
  const Node& node_;
  std::vector<TypeProto> inputs_;
  mutable std::deque<onnx::AttributeProto> attributes_;
  mutable std::deque<onnx::TensorProto> tensors_;
  mutable std::deque<TensorShapeProto> lists_;
};

/// Carries the elements of shapes through the arithmetic that exporters do on them.
class SizesContext final : public onnx::DataPropagationContext {
 public:
  explicit SizesContext(const NodeContext& node) : node_(node) {}

  const onnx::AttributeProto* getAttribute(const std::string& name) const override { return node_.getAttribute(name); }
  std::size_t getNumInputs() const override { return node_.getNumInputs(); }
  const TypeProto* getInputType(std::size_t index) const override { return node_.getInputType(index); }
  std::size_t getNumOutputs() const override { return node_.getNumOutputs(); }
  const TypeProto* getOutputType(std::size_t index) const override { return &node_.outputs.at(index); }
  const TensorShapeProto* getInputData(std::size_t index) override { return node_.getSymbolicInput(index); }
  void addOutputData(std::size_t /*index*/, TensorShapeProto&& sizes) override { result_ = std::move(sizes); }

  std::optional<TensorShapeProto> run(const onnx::OpSchema& schema) {
    try {
      schema.GetDataPropagationFunction()(*this);
      return std::move(result_);
    } catch (const std::exception&) {
      return std::nullopt;
    }
  }

 private:
  const NodeContext& node_;
  std::optional<TensorShapeProto> result_;
};

void propagate_sizes(Inference::State& state, const Node& node, const NodeContext& context) {
  if (node.output() == kNone || !node.domain.empty()) return;
  const Value& output = state.graph.value(node.output());
  const std::optional<Shape> shape = holds_sizes(output) ? output.fixed_shape() : std::nullopt;
  if (!shape || (!shape->empty() && static_cast<std::size_t>(shape->front()) > kMostRank)) return;
  if (node.is("Slice") && node.inputs().size() < 3) return;  // the old form, with attributes
  if (node.is("Slice") || node.is("Gather")) {               // their rules would take an unknown index for 0
    const auto unknown = [&](ValueId id) { return id != kNone && !state.known_value(id).defined(); };
    if (std::any_of(node.inputs().begin() + 1, node.inputs().end(), unknown)) return;
  }
  const onnx::OpSchema* newest = onnx::OpSchemaRegistry::Schema(node.op);  // older versions lack the rule
  if (!newest->has_data_propagation_function()) return;
  std::optional<TensorShapeProto> sizes = SizesContext(context).run(*newest);
  if (sizes && static_cast<std::size_t>(sizes->dim_size()) == element_count(*shape)) {
    state.sizes[node.output()] = std::move(*sizes);
  }
}

/// Opsets, and runtimes, disagree on a last pooling window that starts in the padding. Such a size is left open.
void open_disputed_sizes(Inference::State& state, const Node& node) {
  NodeContext newer(state, node);
  if (!newer.run(*onnx::OpSchemaRegistry::Schema(node.op))) return;
  const Dimensions other = dimensions_of(newer.outputs[0].tensor_type().shape());
  for (const ValueId id : node.outputs()) {
    if (id == kNone) continue;
    std::optional<Dimensions>& shape = state.graph.value(id).shape;
    for (std::size_t i = 0; shape && i < std::min(shape->size(), other.size()); ++i) {
      if ((*shape)[i] != other[i]) (*shape)[i] = {};
    }
  }
}

}  // namespace

void Inference::State::infer(NodeId id) {
  const Node& node = graph.node(id);
  for (const ValueId output : node.outputs()) sizes.erase(output);
  const onnx::OpSchema* schema = schema_of(graph, node);
  if (schema != nullptr) adopt_input_types(graph, node, *schema);
  NodeContext context(*this, node);
  if (schema != nullptr && fits(*schema, node) && has_possible_counts(node, known_value(node.input(1)))) {
    const bool complete = context.run(*schema);
    for (std::size_t i = 0; i < node.outputs().size(); ++i) {
      if (node.output(i) != kNone) store(node.output(i), context.outputs[i], complete);
    }
    if (complete) propagate_sizes(*this, node, context);
    if (complete && node.domain.empty() && node.integer("ceil_mode", 0) != 0) open_disputed_sizes(*this, node);
  }
  for (const BlockId body : node.bodies()) {
    const auto found = context.bodies.find(body);
    if (found == context.bodies.end() || !found->second.done) infer_block(body);
  }
  guess_outputs(graph, node);
}

Tensor Inference::State::known_value(ValueId id) const {
  if (const Tensor* constant = graph.constant(id)) return *constant;
  if (const Node* maker = graph.producer(id); maker != nullptr && maker->is("Constant")) {
    return constant_node_value(*maker);
  }
  const auto found = sizes.find(id);
  if (found == sizes.end()) return {};
  std::vector<std::int64_t> elements;
  for (const auto& element : found->second.dim()) {
    if (!element.has_dim_value()) return {};
    elements.push_back(element.dim_value());
  }
  const Value& value = graph.value(id);
  return converted(Tensor::of(value.fixed_shape().value_or(Shape()), elements), value.type);
}

void Inference::State::infer_block(BlockId block) {
  if (orders_.empty()) orders_ = block_orders(graph);
  for (const NodeId id : orders_[block]) {
    if (graph.node(id).alive()) infer(id);
  }
}

Inference::Inference(Graph& graph) : state_(std::make_unique<State>(graph)) {}

Inference::~Inference() = default;

void Inference::infer(NodeId id) { state_->infer(id); }

Tensor Inference::known_value(ValueId id) const { return state_->known_value(id); }

void infer_shapes(Graph& graph) {
  Inference::State(graph).infer_block(kMainBlock);
  for (const ValueId id : graph.outputs()) {
    Value& output = graph.value(id);
    fill_open(output.shape, parse_declaration(output.declaration).shape);
  }
}

}  // namespace octile
