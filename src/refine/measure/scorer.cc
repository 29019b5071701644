#include "refine/measure/scorer.h"

#include <algorithm>

#include "backends/backend.h"
#include "base/parallel.h"
#include "base/platform/system.h"

namespace octile {
namespace {

/// The error in a handful of class scores, or in a confident Softmax, is too much a matter of chance to choose by. Such
/// an output gets a witness: the nearest wide value behind it that equalisation cannot rescale.
std::vector<std::string> find_witnesses(const Graph& graph) {
  constexpr std::int64_t kWide = 64;
  constexpr int kFarthest = 16;
  const auto is_narrow = [&](ValueId id) {
    const Dimensions shape = graph.value(id).shape.value_or(Dimensions{{}});
    std::int64_t known = 1;
    for (const Dimension& dimension : shape) known *= dimension.known() ? dimension.size : 1;
    return known < kWide && (shape.empty() || shape.back().known());
  };
  std::vector<std::string> witnesses;
  const auto add = [&](ValueId id) {
    const Value& value = graph.value(id);
    if (!value.is_output() && std::ranges::count(witnesses, value.name()) == 0) witnesses.push_back(value.name());
  };
  for (ValueId at : graph.outputs()) {
    const Node* last = graph.producer(at);
    if (last != nullptr && last->is("Softmax") && graph.producer(last->input(0)) != nullptr) add(last->input(0));
    if (!is_narrow(at)) continue;
    for (int step = 0; step < kFarthest && graph.producer(at) != nullptr && graph.producer(at)->input(0) != kNone;
         ++step) {
      const Node& maker = *graph.producer(at);
      const bool moved = maker.is("Gather") || maker.is("Flatten") || maker.is("Reshape") || maker.is("Squeeze") ||
                         maker.is("ReduceMean");
      if (moved && !is_narrow(at) && graph.value(at).type == DataType::float32) {
        add(at);
        break;
      }
      at = maker.input(0);
    }
  }
  return witnesses;
}

Graph with_outputs(Graph graph, const std::vector<std::string>& names) {
  std::vector<ValueId> outputs = graph.outputs();
  for (const std::string& name : names) outputs.push_back(graph.find_value(name));
  graph.set_outputs(kMainBlock, std::move(outputs));
  return graph;
}

}  // namespace

Graph realise(Draft& draft, const Target& target, Monitor& monitor) {
  const Placement placement = place_measured(draft, target);
  const Plan plan = make_plan(draft, placement, target);
  return backend_for(target).emit(draft.graph, plan, target, monitor);
}

Scorer::Scorer(const Graph& model, std::span<const Sample> samples, const RefineSettings& settings, Monitor& monitor)
    : samples_(samples),
      settings_(settings),
      monitor_(monitor),
      witnesses_(find_witnesses(model)),
      blank_(model),
      blank_with_witnesses_(with_outputs(model, witnesses_)),
      reference_(run(model)) {}

Score Scorer::score(Draft& draft) const {
  const std::vector<Outputs> measured = run(realise(draft, settings_.target, monitor_));
  Fidelity fidelity = blank_;
  double typical_db = 0;
  for (std::size_t i = 0; i < measured.size(); ++i) {
    fidelity.add(reference_[i], measured[i]);
    Fidelity alone = blank_with_witnesses_;
    alone.add(reference_[i], measured[i]);
    typical_db += decibels(1, alone.loss()) / static_cast<double>(measured.size());
  }
  return {fidelity.loss(), fidelity.sqnr_db(), typical_db};
}

std::vector<Outputs> Scorer::run(Graph graph) const {
  std::vector<Outputs> outputs(samples_.size());
  {
    SessionSettings session_settings = settings_.resources.session;
    // This machine's integer kernels are faster, but may saturate on full 8-bit weights where the target's do not.
    constexpr std::int32_t kSafeLimit = 64;
    session_settings.literal = settings_.target.weights.limit > kSafeLimit;
    const Session session(with_outputs(std::move(graph), witnesses_), session_settings);
    parallel_for(samples_.size(), settings_.resources.workers,
                 [&](std::size_t i) { outputs[i] = session.run(samples_[i]); });
  }
  platform::trim_heap();
  return outputs;
}

}  // namespace octile
