#include "backends/saved.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "emit/emit.h"
#include "io/onnx.h"
#include "plan/metadata.h"

namespace octile {
namespace {

constexpr const char* kRuntimeKey = "octile.runtime";

std::vector<std::string> names_of(const Graph& graph, const std::vector<ValueId>& values) {
  std::vector<std::string> names;
  for (const ValueId id : values) names.push_back(graph.value(id).name());
  return names;
}

void check_same_inputs(const Graph& floats, const Graph& quantized) {
  const auto described = [](const Graph& graph) {
    std::vector<std::string> inputs;
    for (const ValueId id : graph.inputs())
      inputs.push_back(text("{} ({})", graph.value(id).name(), name_of(graph.value(id).type)));
    std::ranges::sort(inputs);
    return inputs;
  };
  if (described(floats) == described(quantized)) return;
  fail_input(
      "'{}' takes {}, but '{}' takes {}. Compare a model with its own quantized form, without baked preprocessing",
      floats.facts.label, listed(described(floats)), quantized.facts.label, listed(described(quantized)));
}

/// By name, or else by place.
void order_outputs_alike(const Graph& floats, Graph& quantized) {
  const std::vector<std::string> ours = names_of(floats, floats.outputs());
  const std::vector<std::string> theirs = names_of(quantized, quantized.outputs());
  std::vector<ValueId> outputs;
  for (const std::string& name : ours) {
    const ValueId id = quantized.find_value(name);
    if (id != kNone && quantized.value(id).is_output()) outputs.push_back(id);
  }
  if (outputs.size() == ours.size()) return quantized.set_outputs(kMainBlock, outputs);
  if (ours.size() == theirs.size()) return;
  fail_input("'{}' gives {}, but '{}' gives {}. Compare a model with its own quantized form", floats.facts.label,
             listed(ours), quantized.facts.label, listed(theirs));
}

bool is_builtin(const std::string& target) { return std::ranges::count(builtin_targets(), target) > 0; }

RuntimeFacts runtime_of_model(const Graph& quantized) {
  for (const auto& [key, name] : quantized.facts.metadata) {
    if (key == kRuntimeKey && known_runtimes().contains(name)) return known_runtimes().at(name);
  }
  const std::string target = stored_decisions(quantized).target;
  if (target.empty()) return load_target(Options().target).runtime;
  return is_builtin(target) ? load_target(target).runtime : RuntimeFacts();
}

}  // namespace

SavedResult::SavedResult(const ModelSource& source, const Graph& float_model, Monitor& monitor)
    : path_(source.path), float_model_(float_model) {
  if (const RuntimeFacts* owner = runtime_of_file(path_)) {
    runtime_ = *owner;
    label_ = utf8(path_.filename());
    for (const std::filesystem::path& file : backend().files_of(path_)) {
      monitor.files()->add_input("the quantized model", file);
      std::error_code failure;
      bytes_ += std::filesystem::file_size(file, failure);
      if (failure) fail_input("cannot read '{}': {}", utf8(file), failure.message());
    }
    return;
  }
  stored_ = read_onnx(source, monitor);
  graph_ = with_float_ends(*stored_);
  check_same_inputs(float_model, *graph_);
  order_outputs_alike(float_model, *graph_);
  runtime_ = runtime_of_model(*graph_);
  label_ = graph_->facts.label;
  bytes_ = graph_->facts.stored_bytes;
  if (backend().installed()) return;
  monitor.warn(text("'{}' is for {}, which {}, so it was simulated and not timed. Run 'pip install {} --upgrade'",
                    label_, runtime_.title, backend().absence(), runtime_.name));
  runtime_ = {};
}

std::unique_ptr<LoadedModel> SavedResult::load(const SessionSettings& settings, Floats floats) const {
  return graph_ ? backend().load(*graph_, settings, floats)
                : backend().load_file(path_, float_model_, settings, floats);
}

void store_runtime(Graph& quantized, const Target& target) {
  const RuntimeFacts implied = is_builtin(target.name) ? load_target(target.name).runtime : RuntimeFacts();
  if (implied.name != target.runtime.name) set_metadata(quantized, kRuntimeKey, target.runtime.name);
}

}  // namespace octile
