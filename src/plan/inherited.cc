#include "plan/inherited.h"

#include "format/element.h"
#include "graph/convert.h"

namespace octile {

std::optional<Quantizer> quantizer_of_node(const Graph& graph, const Node& node) {
  if (!node.is("QuantizeLinear") && !node.is("DequantizeLinear")) return std::nullopt;
  const Tensor* scale = graph.constant(node.input(1));
  const Tensor* zero_point = graph.constant(node.input(2));
  if (scale == nullptr || zero_point == nullptr || scale->size() != 1 || zero_point->size() != 1) return std::nullopt;
  const Element* element = find_element(zero_point->type());
  if (element == nullptr || element->type > DataType::int16) return std::nullopt;
  return Quantizer{.type = element->type,
                   .lowest = element->lowest,
                   .highest = element->highest,
                   .scales = to_floats(*scale),
                   .zero_points = {static_cast<std::int32_t>(to_integers(*zero_point)[0])}};
}

std::optional<Quantizer> inherited_quantizer(const Graph& graph, ValueId value) {
  const Node* maker = graph.producer(value);
  if (maker != nullptr && maker->is("DequantizeLinear")) return quantizer_of_node(graph, *maker);
  const NodeId reader = graph.sole_reader(value);
  if (reader == kNone || !graph.node(reader).is("QuantizeLinear")) return std::nullopt;
  return quantizer_of_node(graph, graph.node(reader));
}

}  // namespace octile
