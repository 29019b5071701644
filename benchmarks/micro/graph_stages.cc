// Every graph stage on residual chains of 10,000 and 100,000 nodes. Linear work takes ten times as long on the larger.
// With "cold:1" every run starts as a real one does, with no cached graph and no spare heap. With "cold:0" the runs
// follow each other, which favours the graph that fits the caches.

#include <benchmark/benchmark.h>

#include <algorithm>
#include <map>

#include "backends/backend.h"
#include "base/platform/system.h"
#include "io/onnx.h"
#include "plan/draft.h"
#include "plan/scopes/scopes.h"
#include "prepare/prepare.h"

namespace octile {
namespace {

constexpr int kNodesInBlock = 5;

/// Blocks of Conv, Relu, Conv, a Mul that preparing folds, and the Add of the block's input.
Graph residual_chain(std::int64_t nodes) {
  Graph graph;
  graph.facts.opsets[""] = 17;
  ValueId x = graph.add_value("x", DataType::float32);
  graph.value(x).shape = Dimensions{{1}, {2}, {4}, {4}};
  graph.set_inputs(kMainBlock, {x});
  for (std::int64_t block = 0; block < nodes / kNodesInBlock; ++block) {
    const std::string stem = "/" + std::to_string(block) + "/";
    const auto add = [&](const std::string& name, const char* op, const std::vector<ValueId>& inputs) {
      return graph.add_op(kMainBlock, stem + name, op, inputs, DataType::float32);
    };
    const auto conv = [&](const std::string& name, ValueId input) {
      const Tensor weight = Tensor::of<float>({2, 2, 1, 1}, {0.1F, -0.2F, 0.3F, 0.4F});
      const Tensor bias = Tensor::of<float>({2}, {0.5F, -0.5F});
      return add(name, "Conv",
                 {input, graph.add_constant(stem + name + "/w", weight), graph.add_constant(stem + name + "/b", bias)});
    };
    const ValueId branch = conv("second", add("relu", "Relu", {conv("first", x)}));
    x = add("add", "Add", {x, add("mul", "Mul", {branch, graph.add_constant(stem + "half", Tensor::scalar(0.5F))})});
  }
  graph.set_outputs(kMainBlock, {x});
  return graph;
}

/// What each stage starts from.
struct Stages {
  explicit Stages(std::int64_t nodes) : original(residual_chain(nodes)), bytes(serialise(original)) {
    between.exclude_between = {{.joined = "/0/first:/" + std::to_string(nodes / kNodesInBlock - 1) + "/add"}};
    draft = choose(prepare(original, {}, monitor).graph, target, {.quantize_all = true}, {});
    for (ValueId id = 0; id < static_cast<ValueId>(draft.graph.value_limit()); ++id) {
      if (draft.graph.constant(id) == nullptr) draft.ranges[draft.graph.value(id).name()] = {-1, 1};
    }
    measure_weights(draft, 1, monitor);
    plan = make_plan(draft, target).plan;
    quantized = backend_for(target).emit(draft.graph, plan, target, monitor);
  }

  Monitor monitor;
  Options options{.quantize_all = true}, between;
  Target target = target_for(options);
  Graph original, quantized;
  std::string bytes;
  Draft draft;
  Plan plan;
};

void forget_the_last_run() {
  static std::vector<std::uint64_t> larger_than_any_cache(1 << 25);
  for (std::uint64_t& word : larger_than_any_cache) ++word;
  benchmark::ClobberMemory();
  platform::trim_heap();
}

template <typename Work>
void stage(benchmark::State& state, Work work) {
  static std::map<std::int64_t, Stages> made;
  Stages& stages = made.try_emplace(state.range(0), state.range(0)).first->second;
  for ([[maybe_unused]] auto step : state) {
    state.PauseTiming();
    if (state.range(1) != 0) forget_the_last_run();
    state.ResumeTiming();
    benchmark::DoNotOptimize(work(stages));
  }
}

double fastest(const std::vector<double>& times) { return std::ranges::min(times); }

#define OCTILE_STAGE(name, work)                                 \
  BENCHMARK_CAPTURE(stage, name, [](Stages& s) { return work; }) \
      ->ArgNames({"nodes", "cold"})                              \
      ->ArgsProduct({{10'000, 100'000}, {1, 0}})                 \
      ->Iterations(1)                                            \
      ->Repetitions(7)                                           \
      ->ComputeStatistics("best", fastest)                       \
      ->DisplayAggregatesOnly()                                  \
      ->Unit(benchmark::kMillisecond)

OCTILE_STAGE(read, read_onnx(ModelSource::from_bytes(s.bytes), s.monitor));
OCTILE_STAGE(scopes, resolve_scopes(s.original, s.between));
OCTILE_STAGE(prepare, prepare(s.original, {}, s.monitor));
OCTILE_STAGE(place, place(s.draft.graph, s.target, s.draft.choices));
OCTILE_STAGE(plan, make_plan(s.draft, s.target));
OCTILE_STAGE(emit, backend_for(s.target).emit(s.draft.graph, s.plan, s.target, s.monitor));
OCTILE_STAGE(write, serialise(s.quantized));

}  // namespace
}  // namespace octile
