#include "verify/in_parts.h"

#include <algorithm>
#include <limits>

#include "base/platform/system.h"
#include "data/tokens/decoder.h"
#include "graph/order.h"
#include "graph/parts.h"
#include "graph/spill.h"
#include "verify/laps.h"

namespace octile {
namespace {

constexpr int kTimedPrompts = 1, kTimedSteps = 5;

bool passes_weight_on(const Node& node) {
  return node.is("Cast") || node.is("Transpose") || node.is("Identity") || node.is("DequantizeLinear");
}

std::vector<Use> weight_readers(const Graph& model) {
  std::vector<Use> readers;
  for (const NodeId id : ordered_nodes(model)) {
    const Node& node = model.node(id);
    if (!node.op.starts_with("MatMul") && !node.is("Gemm") && !node.is("Conv") && !node.is("Gather")) continue;
    const int input = node.is("Gather") ? 0 : 1;
    ValueId weight = node.input(input);
    while (model.producer(weight) != nullptr && passes_weight_on(*model.producer(weight)))
      weight = model.producer(weight)->input(0);
    if (model.constant(weight) != nullptr && model.constant(weight)->shape().size() > 1) readers.push_back({id, input});
  }
  return readers;
}

/// What later parts read, and the model's own outputs that the part makes.
std::vector<ValueId> outputs_of(const Graph& model, const Part& part) {
  std::vector<ValueId> outputs = part.outputs;
  for (const NodeId id : part.nodes) {
    for (const ValueId output : model.node(id).outputs()) {
      if (std::ranges::count(model.outputs(), output) > std::ranges::count(outputs, output)) outputs.push_back(output);
    }
  }
  return outputs;
}

}  // namespace

RunInParts run_in_parts(const Graph& model, std::span<const Sample> samples, const Backend& backend,
                        const SessionSettings& settings, Monitor& monitor) {
  const std::vector<Part> parts = cut_into_parts(model, weight_readers(model));
  std::vector<Sample> carried(samples.begin(), samples.end());
  RunInParts run;
  if (const std::optional<DecodingStep> step = step_to_time(model, samples.front())) {
    carried.push_back(step->sample);
    run.step_seconds = 0;
    run.cached_tokens = step->cached_tokens;
  }
  const Clocks clocks = system_clocks();
  Stage stage(monitor, "Verifying", parts.size(), "part");
  for (const Part& part : parts) {
    const std::vector<ValueId> outputs = outputs_of(model, part);
    std::unique_ptr<LoadedModel> loaded;
    if (!outputs.empty()) loaded = backend.load(graph_of(model, part, carried.front(), outputs), settings);
    for (std::size_t i = 0; loaded && i < carried.size(); ++i) {
      const Sample feed = feed_of(model, part, carried[i]);
      const bool is_step = i == samples.size();
      double best = std::numeric_limits<double>::infinity();
      for (int left = is_step ? kTimedSteps : i == 0 ? kTimedPrompts : 0; left >= 0; --left) {
        monitor.check();
        const double start = clocks.now().wall;
        const Outputs made = loaded->run(feed);
        best = std::min(best, clocks.now().wall - start);
        for (std::size_t at = 0; at < outputs.size(); ++at) carried[i][model.value(outputs[at]).name()] = made[at];
      }
      if (i == 0) run.seconds += best;
      if (is_step) run.step_seconds = run.step_seconds.value_or(0) + best;
      for (const ValueId id : part.spent) {
        if (!model.value(id).is_output()) carried[i].erase(model.value(id).name());
      }
      // Caches grow with the depth of the model, and no figure is made of them.
      for (auto& [name, tensor] : carried[i]) tensor = is_cache_name(name) ? spilled(tensor) : tensor;
    }
    if (loaded) run.runtime = loaded->runtime();
    loaded.reset();
    release_weights(model);
    platform::trim_heap();
    stage.advance();
  }
  for (std::size_t i = 0; i < samples.size(); ++i) {
    Outputs& outputs = run.outputs.emplace_back();
    for (const ValueId id : model.outputs()) {
      const Value& output = model.value(id);
      outputs.push_back(output.is_constant() ? output.constant : carried[i].at(output.name()));
    }
  }
  return run;
}

std::uint64_t weights_in_largest_part(const Graph& model) {
  std::uint64_t most = 0;
  for (const Part& part : cut_into_parts(model, weight_readers(model))) {
    std::uint64_t bytes = 0;
    for (const Use reader : part.readers) {
      if (const Tensor* weight = model.constant(model.node(reader.node).input(reader.input)))
        bytes += weight->bytes().size();
    }
    most = std::max(most, bytes);
  }
  return most;
}

}  // namespace octile
