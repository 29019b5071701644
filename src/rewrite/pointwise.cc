// Without VNNI, OpenVINO's integer MatMul is no quicker than float, but its integer 1x1 convolution is. Convolutions
// keep channels last inside the runtime, so the Transposes around one cost little.

#include <map>

#include "graph/convert.h"
#include "graph/operators.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

class Convolver {
 public:
  explicit Convolver(Rewriting& model) : model_(model), graph_(model.graph) {}

  bool convert(NodeId id) {
    const std::optional<Layer> layer = model_.changeable(id, "MatMul") != nullptr ? layer_of(graph_, id) : std::nullopt;
    const Node node = graph_.node(id);
    const std::size_t rank = layer ? graph_.value(node.input(0)).rank().value_or(0) : 0;
    if (!layer || rank < 3 || rank > 4 || graph_.value(node.output()).rank() != rank) return false;
    // A weight that is tied to another would be stored twice.
    if (graph_.value(node.input(1)).uses().size() > 1) return false;

    Shape shape(rank, 1);
    shape[0] = layer->weight_shape[1];
    shape[1] = layer->weight_shape[0];
    const Tensor weight = Tensor::of(shape, to_rows(*layer, to_floats(*graph_.constant(node.input(1)))));
    std::vector inputs = {channels_first(node, layer->inputs),
                          graph_.add_constant(graph_.value(node.input(1)).name() + "_turned", weight)};
    std::vector<NodeId> replaced = {id};
    if (const Use bias = bias_after(graph_, node);
        model_.may_change(bias.node) && graph_.value(graph_.node(bias.node).output()).rank() == rank) {
      const Value& given = graph_.value(graph_.node(bias.node).input(bias.input));
      inputs.push_back(graph_.add_constant(given.name() + "_turned", given.constant.reshaped({shape[0]})));
      replaced.push_back(bias.node);
    }
    const ValueId output = graph_.node(replaced.back()).output();
    const Chain activation = model_.functions_after(output);
    const std::vector<std::string> origins = model_.remove(replaced);
    model_.add(node.name(), "Conv", inputs, turn(output, layer->outputs), origins);
    for (const NodeId each : activation.nodes) turn(graph_.node(each).output(), layer->outputs);
    model_.move_nodes(activation.nodes, turned_);
    model_.add(node.name() + "/Back", "Transpose", {turned_.at(activation.end)}, activation.end, origins,
               {{"perm", moved_last(rank, 1, 2)}});
    return true;
  }

 private:
  ValueId turn(ValueId value, std::size_t channels) {
    Dimensions shape = graph_.value(value).shape.value_or(Dimensions(3));
    shape.pop_back();
    shape.insert(shape.begin() + 1, {.size = static_cast<std::int64_t>(channels)});
    return turned_[value] = model_.value_in_shape(graph_.value(value).name() + "_turned", value, shape, -1, 1);
  }

  ValueId channels_first(const Node& reader, std::size_t channels) {
    const ValueId value = reader.input(0);
    if (const auto found = turned_.find(value); found != turned_.end()) return found->second;
    const std::size_t rank = graph_.value(value).rank().value_or(3);
    const Node* maker = model_.changeable(graph_.value(value).producer(), "Transpose");
    if (maker != nullptr && maker->get<Integers>("perm") == moved_last(rank, 1, 2)) return maker->input(0);
    model_.add(reader.name() + "/Transpose", "Transpose", {value}, turn(value, channels), names_of(reader),
               {{"perm", moved_last(rank, 1, rank - 1)}});
    return turned_[value];
  }

  Rewriting& model_;
  Graph& graph_;
  std::map<ValueId, ValueId> turned_;  // each value's form with its channels first
};

}  // namespace

bool convolve_products(Rewriting& model) {
  Convolver convolver(model);
  bool changed = false;
  for (const NodeId id : model.candidates()) changed |= convolver.convert(id);
  return changed;
}

}  // namespace octile::rewrites
