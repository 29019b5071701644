#include "octile/declared_inputs.h"

#include "io/onnx.h"

namespace octile {

std::vector<DeclaredInput> declared_inputs(const ModelSource& model, const Control& control) {
  Monitor monitor(control);
  const Graph graph = read_onnx(model, monitor);
  std::vector<DeclaredInput> inputs;
  for (const ValueId id : graph.inputs()) {
    const Value& value = graph.value(id);
    DeclaredInput& input = inputs.emplace_back(DeclaredInput{value.name(), value.type});
    if (!value.shape) continue;
    std::vector<DeclaredInput::Size>& shape = input.shape.emplace();
    for (const Dimension& dimension : *value.shape)
      shape.push_back(dimension.known() ? DeclaredInput::Size(dimension.size) : dimension.symbol);
  }
  return inputs;
}

}  // namespace octile
