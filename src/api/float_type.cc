#include "api/float_type.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/text.h"
#include "calibrate/choose.h"
#include "graph/order.h"

namespace octile {
namespace {

/// New samples may pass the extremes that were seen, so a value must stay within a quarter of float16's range.
bool may_overflow(const Graph& graph, ValueId id, const StatisticsData& statistics) {
  constexpr float kLargestSafe = 65504.0F / 4;
  constexpr std::array kGrowing = {"CumSum", "Exp", "Pow", "Reciprocal", "ReduceProd", "ReduceSum", "ReduceSumSquare"};
  if (id == kNone || graph.value(id).type != DataType::float32 || graph.value(id).is_constant()) return false;
  if (const ValueStatistics* seen = statistics_of(statistics, graph.value(id))) {
    const Range range = seen->sketch.extremes();
    return std::max(-range.low, range.high) > kLargestSafe;
  }
  // Where nothing was measured, the operator must tell: squares and sums grow, and so do the means of squares.
  const Node* maker = graph.producer(id);
  if (maker != nullptr && maker->is("ReduceMean")) maker = graph.producer(maker->input(0));
  return maker != nullptr &&
         (std::ranges::count(kGrowing, maker->op) > 0 || (maker->is("Mul") && maker->input(0) == maker->input(1)));
}

}  // namespace

bool narrows_float32(const Job& job) {
  return job.options.float_type == FloatType::float16 && job.halves().type != DataType::float16;
}

void choose_float_type(Job& job, const StatisticsData& statistics, Draft& draft) {
  const HalfFloats& halves = job.halves();
  const bool keeps_own = job.options.float_type == FloatType::automatic && halves.type != DataType::undefined &&
                         !job.target.fully_integer && !job.target.runtime.compiles;
  draft.float_type = keeps_own                                      ? halves.type
                     : job.options.float_type == FloatType::float16 ? DataType::float16
                                                                    : DataType::float32;
  if (draft.float_type == DataType::bfloat16) {
    job.monitor.note("what stays float is stored in bfloat16 and computed in float32, since runtimes lack its kernels");
  } else if (draft.float_type == DataType::float32 && halves.type != DataType::undefined) {
    job.monitor.note("the model's 16-bit floats are computed in float32; its inputs and outputs keep their types");
  }
  if (job.target.half_quantizers && draft.float_type == DataType::float32 &&
      job.options.float_type == FloatType::automatic) {
    job.monitor.note(
        text("{} computes what stays float in the file's type, here float32. --float-type float16 lets it use its "
             "faster kernels, and fuse attention",
             job.target.name));
  }
  if (draft.float_type != DataType::float16) return;

  const Graph& graph = draft.graph;
  const auto was_float32 = [&](const std::string& name) { return halves.float32_nodes.contains(name); };
  const auto overflows = [&](ValueId value) { return may_overflow(graph, value, statistics); };
  for (const NodeId id : ordered_nodes(graph)) {
    const Node& node = graph.node(id);
    const bool spared = narrows_float32(job) ? node.frozen || (draft.choices[id] && draft.choices[id]->exact) ||
                                                   std::ranges::any_of(node.inputs(), overflows) ||
                                                   std::ranges::any_of(node.outputs(), overflows)
                                             : was_float32(node.name());
    if (spared) draft.float32_nodes.push_back(node.name());
  }
  if (!narrows_float32(job)) return;
  if (statistics.values.empty())
    job.monitor.note("without --data, only the graph's structure told what float16 cannot hold");
  if (!draft.float32_nodes.empty()) {
    job.monitor.note(text("{} kept float32, for being excluded or for values that float16 cannot hold: {}",
                          counted(draft.float32_nodes.size(), "node"), listed(draft.float32_nodes, 3)));
  }
}

}  // namespace octile
