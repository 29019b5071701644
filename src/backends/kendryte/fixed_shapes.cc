// nncase needs every shape. One run of the model tells them all, where inference would stop at computed ones.

#include <algorithm>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "io/onnx.h"

namespace octile::kendryte {
namespace {

struct Probe {
  ValueId value = kNone;
  bool whole = false;  // its contents, and not only its shape
};

/// Makes the graph's outputs the answers to the returned probes.
std::vector<Probe> add_probes(Graph& graph, const std::vector<bool>& foldable) {
  std::vector<Probe> probes;
  std::vector<ValueId> answers;
  for (const NodeId id : ordered_nodes(graph)) {
    for (const ValueId value : graph.node(id).outputs()) {
      if (value == kNone) continue;
      const bool whole = foldable[static_cast<std::size_t>(id)] || graph.value(value).type == DataType::undefined;
      probes.push_back({value, whole});
      answers.push_back(whole ? value : graph.add_op(kMainBlock, "probe", "Shape", {value}, DataType::int64));
    }
  }
  graph.set_outputs(kMainBlock, answers);
  return probes;
}

}  // namespace

void set_shape(Value& value, const Shape& shape) {
  value.declaration.clear();
  Dimensions& dimensions = value.shape.emplace();
  for (const std::int64_t size : shape) dimensions.push_back({.size = size});
}

Shape shape_of(const Graph& graph, ValueId id) {
  const Value& value = graph.value(id);
  if (value.is_constant()) return value.constant.shape();
  const std::optional<Shape> shape = value.fixed_shape();
  if (!shape) fail_internal("the shape of '{}' was not fixed", value.name());
  return *shape;
}

Graph fix_shapes(const Graph& model, const Sample& sample, const SessionSettings& settings) {
  Graph graph = model;
  remove_unused(graph);
  for (const ValueId id : graph.inputs()) set_shape(graph.value(id), sample.at(graph.value(id).name()).shape());
  infer_shapes(graph);

  const std::vector<bool> foldable = foldable_nodes(graph);
  Graph probed = graph;
  const std::vector<Probe> probes = add_probes(probed, foldable);
  SessionSettings plain = settings;
  plain.optimise = false;
  const std::vector<Tensor> answers = Session(probed, plain).run(sample);

  for (const NodeId id : ordered_nodes(graph)) {
    if (foldable[static_cast<std::size_t>(id)]) graph.remove_node(id);
  }
  for (std::size_t index = 0; index < probes.size(); ++index) {
    const auto [id, whole] = probes[index];
    const Tensor& answer = answers[index];
    Value& value = graph.value(id);
    if (!answer.defined()) {
      if (value.producer() == kNone && value.uses().empty() && !value.is_output()) continue;
      fail_input("'{}' is not a numeric tensor, which is all that nncase takes", value.name());
    }
    if (whole) value.type = answer.type();
    set_shape(value, whole ? answer.shape() : to_integers(answer));
    if (value.producer() == kNone) graph.set_constant(id, answer);
  }
  remove_unused(graph);
  return graph;
}

}  // namespace octile::kendryte
