#include "octile/signature.h"

#include <algorithm>

#include "io/onnx.h"

namespace octile {

std::vector<ModelInput> inputs_to_feed(const ModelSource& model, const Options& options, const Control& control) {
  Monitor monitor(control);
  const Graph graph = read_onnx(model, monitor);
  std::vector<ModelInput> inputs;
  for (const ValueId id : graph.inputs()) {
    const Value& value = graph.value(id);
    const auto sets_it = [&](const std::string& rule) { return rule.substr(0, rule.rfind('=')) == value.name(); };
    if (std::ranges::none_of(options.input, sets_it)) inputs.push_back({.name = value.name(), .rank = value.rank()});
  }
  return inputs;
}

}  // namespace octile
