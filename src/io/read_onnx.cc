#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "graph/order.h"
#include "io/attributes.h"
#include "io/check_nodes.h"
#include "io/declarations.h"
#include "io/fields.h"
#include "io/limits.h"
#include "io/onnx.h"
#include "io/read_tensor.h"
#include "io/survey.h"

namespace octile {
namespace {

struct Scope;

/// An attribute's message, and where it was written.
struct Bound {
  std::string_view message;
  const Scope* scope = nullptr;
};

/// One call of a model-local function.
struct Call {
  std::string prefix;                // of the names inside it
  std::vector<std::string> origins;  // this call and those around it
  std::map<std::string_view, Bound> attributes;
};

struct Scope {
  const Scope* outer = nullptr;
  const Call* call = nullptr;
  std::unordered_map<std::string_view, ValueId> values;

  std::string prefixed(std::string_view name) const { return (call ? call->prefix : "") + std::string(name); }
};

/// Null for a reference to an attribute that the call leaves out.
std::optional<Bound> resolve(std::string_view attribute, const Scope& scope) {
  const std::string_view reference = wire::find(attribute, field::attribute::kReference).bytes;
  if (reference.empty() || scope.call == nullptr) return Bound{attribute, &scope};
  const auto found = scope.call->attributes.find(reference);
  return found == scope.call->attributes.end() ? std::nullopt : std::optional(found->second);
}

std::string_view name_in(std::string_view message, int number) { return wire::find(message, number).bytes; }

class Reader {
 public:
  Reader(ModelFiles& files, const ModelMessage& model, Monitor& monitor)
      : tensors_(files), model_(model), monitor_(monitor), given_names_(survey_nodes(model)) {
    graph_.facts = model.facts;
  }

  Graph read() {
    read_block(model_.graph, kMainBlock, nullptr, 0);
    drop_function_domains();
    return std::move(graph_);
  }

 private:
  void read_block(std::string_view message, BlockId block, const Scope* outer, int depth) {
    const GraphMessage parts = split_graph(message);
    Scope scope{.outer = outer, .call = outer != nullptr ? outer->call : nullptr};
    graph_.block(block).name = parts.name;
    scope.values.reserve(parts.nodes.size() + parts.initializers.size() + parts.inputs.size());
    read_initializers(parts, block, scope);
    read_inputs(parts.inputs, block, scope);
    read_nodes(parts.nodes, block, scope, depth);
    for (const std::string_view info : parts.value_infos) {
      const auto found = scope.values.find(name_in(info, field::value_info::kName));
      if (found != scope.values.end()) take_hint(found->second, parse_declaration(info));
    }
    read_outputs(parts.outputs, block, scope);
  }

  ValueId define(std::string_view name, Scope& scope) {
    const auto [entry, fresh] = scope.values.try_emplace(name, kNone);
    if (!fresh) throw wire::Malformed(text("it defines the value '{}' twice", name));
    return entry->second = graph_.add_value(scope.prefixed(name));
  }

  static ValueId look_up(std::string_view name, const Scope& innermost) {
    if (name.empty()) return kNone;
    for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->values.find(name); found != scope->values.end()) return found->second;
    }
    throw wire::Malformed(text("it reads the value '{}', which nothing defines", name));
  }

  void read_initializers(const GraphMessage& parts, BlockId block, Scope& scope) {
    for (const std::string_view message : parts.initializers) {
      monitor_.check();
      const std::string_view name = name_in(message, field::tensor::kName);
      const auto repeated = scope.values.find(name);  // runtimes take the last one
      const ValueId id = repeated != scope.values.end() ? repeated->second : define(name, scope);
      if (Tensor tensor = tensors_.dense(message); tensor.defined()) {
        graph_.set_constant(id, std::move(tensor));
        continue;
      }
      const auto carried = encode_attribute("value", field::attribute::kTensor, wire::Message().fields(message));
      graph_.add_node(block, node_name("", "Constant", scope), "Constant", {}, {id},
                      {{"value", OpaqueAttribute{carried.str()}}});
    }
    for (const std::string_view message : parts.sparse_initializers) {
      const std::string_view name = name_in(name_in(message, field::sparse::kValues), field::tensor::kName);
      graph_.set_constant(define(name, scope), tensors_.sparse(message));
    }
  }

  void read_inputs(const Views& declarations, BlockId block, Scope& scope) {
    std::vector<ValueId> inputs;
    for (const std::string_view message : declarations) {
      const std::string_view name = name_in(message, field::value_info::kName);
      if (scope.values.contains(name)) {
        // Before IR 4 every weight had to be listed as an input.
        constexpr std::int64_t kIrOfDefaults = 4;
        if (block == kMainBlock && graph_.facts.ir_version >= kIrOfDefaults)
          graph_.facts.defaulted_inputs.emplace_back(name);
        continue;
      }
      inputs.push_back(define(name, scope));
      declare(inputs.back(), message);
      std::optional<Dimensions>& shape = graph_.value(inputs.back()).shape;
      if (block != kMainBlock && shape) std::ranges::fill(*shape, Dimension{});  // a loop's state may grow
    }
    graph_.set_inputs(block, std::move(inputs));
  }

  void read_outputs(const Views& declarations, BlockId block, const Scope& scope) {
    std::vector<ValueId> outputs;
    for (const std::string_view message : declarations) {
      const std::string_view name = name_in(message, field::value_info::kName);
      if (name.empty()) throw wire::Malformed("it has an output with no name");
      const ValueId id = outputs.emplace_back(look_up(name, scope));
      if (!scope.values.contains(name) || graph_.value(id).is_input()) continue;
      if (block == kMainBlock && !graph_.value(id).is_constant()) {
        declare(id, message);
      } else {
        graph_.value(id).declaration = message;
        take_hint(id, parse_declaration(message));
      }
    }
    graph_.set_outputs(block, std::move(outputs));
  }

  void declare(ValueId id, std::string_view message) {
    Declared declared = parse_declaration(message);
    Value& value = graph_.value(id);
    value.type = declared.type;
    value.shape = std::move(declared.shape);
    value.declaration = declared.has_zero ? without_type(message) : std::string(message);
  }

  /// Declared sizes are often stale, as after an input was made dynamic, so they count only where none can be inferred.
  void take_hint(ValueId id, Declared declared) {
    const Node* maker = graph_.producer(id);
    if (maker == nullptr || declared.type == DataType::undefined) return;
    if (maker->domain.empty() && declared.shape) std::ranges::fill(*declared.shape, Dimension{});
    graph_.value(id).type = declared.type;
    graph_.value(id).shape = std::move(declared.shape);
  }

  /// `promised` are the names that the scope holds already and that the nodes are to produce.
  void read_nodes(const Views& messages, BlockId block, Scope& scope, int depth,
                  std::set<std::string_view> promised = {}) {
    if (depth > kMostNesting) fail_too_deep(graph_.facts.label);
    // All outputs first: some exporters do not sort their nodes, and outer names must win over a body's.
    for (const std::string_view message : messages) {
      for (const wire::Field& field : wire::Fields(message)) {
        if (field.number != field::node::kOutput || field.bytes.empty()) continue;
        if (promised.erase(field.bytes) == 0) define(field.bytes, scope);
      }
    }
    if (!promised.empty()) throw wire::Malformed(text("a function does not make its output '{}'", *promised.begin()));
    for (const std::string_view message : messages) read_node(split_node(message), block, scope, depth);
  }

  void read_node(const NodeMessage& node, BlockId block, const Scope& scope, int depth) {
    monitor_.check();
    if (++nodes_read_ > kMostNodes) fail_too_many_nodes(graph_.facts.label);
    std::vector<ValueId> inputs, outputs;
    for (const std::string_view name : node.inputs) inputs.push_back(look_up(name, scope));
    for (const std::string_view name : node.outputs) outputs.push_back(look_up(name, scope));
    if (const FunctionMessage* function = model_.callee(node)) {
      inline_call(node, *function, inputs, outputs, block, scope, depth + 1);
      return;
    }
    Attributes attributes = read_attributes(node, scope, depth);
    const NodeId id = graph_.add_node(block, node_name(node.name, node.op, scope), std::string(node.op), inputs,
                                      std::move(outputs), std::move(attributes), std::string(node.domain));
    graph_.node(id).extras = node.extras;
    if (scope.call != nullptr) graph_.node(id).origins = scope.call->origins;
  }

  /// Most models name every node once, and never ask.
  bool is_given(std::string_view name) {
    if (given_set_.empty()) given_set_.insert(given_names_.begin(), given_names_.end());
    return given_set_.contains(name);
  }

  /// A name that is made up never takes one that the model gives to a later node.
  std::string node_name(std::string_view given, std::string_view op, const Scope& scope) {
    const std::string stem = scope.prefixed(given.empty() ? op : given);
    std::string name = stem;
    const bool own = !given.empty() && scope.call == nullptr;
    bool taken = given.empty() || graph_.find_node(name) != kNone || (!own && is_given(name));
    while (taken) {
      name = stem + "_" + std::to_string(next_suffix_[stem]++);
      taken = graph_.find_node(name) != kNone || is_given(name);
    }
    return name;
  }

  Attributes read_attributes(const NodeMessage& node, const Scope& scope, int depth) {
    Attributes attributes;
    for (const std::string_view message : node.attributes) {
      const std::optional<Bound> bound = resolve(message, scope);
      if (!bound) continue;
      const std::string name(name_in(message, field::attribute::kName));
      if (attributes.contains(name)) throw wire::Malformed(text("a {} node has two '{}' attributes", node.op, name));
      if (name == "sparse_value" && node.op == "Constant" && node.domain.empty()) {
        attributes.emplace("value", tensors_.sparse(name_in(bound->message, field::attribute::kSparseTensor)));
      } else {
        attributes.emplace(name, read_attribute(*bound, depth));
      }
    }
    return attributes;
  }

  Attribute read_attribute(const Bound& bound, int depth) {
    const int number = value_field_of(bound.message);
    if (number == field::attribute::kGraph) {
      const BlockId body = graph_.add_block();
      read_block(name_in(bound.message, number), body, bound.scope, depth + 1);
      return Body{body};
    }
    if (number == field::attribute::kTensor) {
      if (Tensor tensor = tensors_.dense(name_in(bound.message, number)); tensor.defined()) return tensor;
    }
    return parse_plain_attribute(bound.message);
  }

  void inline_call(const NodeMessage& node, const FunctionMessage& function, const std::vector<ValueId>& inputs,
                   const std::vector<ValueId>& outputs, BlockId block, const Scope& caller, int depth) {
    if (inputs.size() > function.inputs.size() || outputs.size() > function.outputs.size()) {
      throw wire::Malformed(text("it calls the function '{}' with too many inputs or outputs", node.op));
    }
    const std::string name = node.name.empty() ? node_name("", node.op, caller) : caller.prefixed(node.name);
    Call call{.prefix = name + "/"};
    if (caller.call != nullptr) call.origins = caller.call->origins;
    call.origins.push_back(name);
    Scope scope{.call = &call};
    for (const std::string_view message : function.defaults) {
      call.attributes[name_in(message, field::attribute::kName)] = {message, &scope};
    }
    for (const std::string_view message : node.attributes) {
      const std::optional<Bound> bound = resolve(message, caller);
      if (bound) call.attributes[name_in(message, field::attribute::kName)] = *bound;
    }
    for (std::size_t i = 0; i < function.inputs.size(); ++i) {
      scope.values[function.inputs[i]] = i < inputs.size() ? inputs[i] : kNone;
    }
    std::set<std::string_view> promised;
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] == kNone) continue;
      const auto [entry, fresh] = scope.values.try_emplace(function.outputs[i], outputs[i]);
      if (fresh) {
        promised.insert(entry->first);
        continue;
      }
      const NodeId id =
          graph_.add_node(block, node_name("", "Identity", scope), "Identity", {entry->second}, {outputs[i]});
      graph_.node(id).origins = call.origins;
    }
    read_nodes(function.nodes, block, scope, depth, std::move(promised));
  }

  void drop_function_domains() {
    if (model_.functions.empty()) return;
    std::set<std::string_view> used = {""};
    for (NodeId id = 0; id < static_cast<NodeId>(graph_.node_limit()); ++id) used.insert(graph_.node(id).domain);
    for (const auto& entry : model_.functions) {
      const std::string_view domain = std::get<0>(entry.first);
      if (!used.contains(domain)) graph_.facts.opsets.erase(std::string(domain));
    }
  }

  Graph graph_;
  TensorReader tensors_;
  const ModelMessage& model_;
  Monitor& monitor_;
  Views given_names_;
  std::unordered_set<std::string_view> given_set_;
  std::unordered_map<std::string, int> next_suffix_;
  std::size_t nodes_read_ = 0;
};

}  // namespace

Graph read_onnx(const ModelSource& source, Monitor& monitor) {
  if (std::error_code absent; std::filesystem::is_directory(source.path, absent)) {
    fail_input(
        "'{}' is a folder. Name its .onnx file. The commands quantize, evaluate, compare and inspect take folders, "
        "as do the functions that end in _folder",
        utf8(source.path));
  }
  ModelFiles files(source, *monitor.files());
  refuse_other_formats(files.model().bytes, files.label());
  try {
    ModelMessage model = split_model(files.model().bytes);
    model.facts.label = files.label();
    Graph graph = Reader(files, model, monitor).read();
    if (graph.outputs().empty()) throw wire::Malformed("its graph has no outputs");
    block_orders(graph);  // throws on a cycle
    check_nodes(graph);
    graph.facts.stored_bytes = files.stored_bytes();
    files.release_pages();
    return graph;
  } catch (const wire::Malformed& fault) {
    fail_input("'{}' is not an ONNX model, or is damaged or cut short: {}. Download or export it again", files.label(),
               fault.what());
  }
}

}  // namespace octile
