#include "octile/declared_inputs.h"

#include "base/fail.h"
#include "feed/model_config.h"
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

TokenFeeder::TokenFeeder(const ModelSource& model, const std::vector<std::string>& given, const Control& control) {
  Monitor monitor(control);
  const Graph graph = read_onnx(model, monitor);
  for (const std::string& name : given) {
    if (!ModelInputs(graph, {}).has(name)) fail_input("`inputs` names '{}', which the model does not take", name);
  }
  inputs_ = std::make_shared<const TokenInputs>(graph, std::set(given.begin(), given.end()),
                                                config_beside(model.path, monitor).cache);
}

const std::string& TokenFeeder::name() const { return inputs_->name(); }

std::optional<std::int64_t> TokenFeeder::fixed_length() const { return inputs_->fixed_length(); }

Sample TokenFeeder::feed(const std::vector<std::int64_t>& ids) const {
  if (ids.empty()) fail_input("a feed needs at least one token");
  return inputs_->prompt({{ids}});
}

}  // namespace octile
