// What `compare` and the report of a fresh result have in common.

#include <algorithm>

#include "api/compare.h"
#include "base/fail.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "io/sample_shapes.h"
#include "plan/sizes.h"
#include "prepare/rewrites.h"
#include "verify/compare/layer_error.h"

namespace octile {

std::size_t affordable_runs(const Graph& prepared, const Sample& sample, Effort effort) {
  // In multiply-adds.
  constexpr double kEachElement = 30;
  constexpr double kEachNode = 5e5;
  constexpr double kEachWeightByte = 2;
  const bool quick = effort == Effort::quick;
  const Graph graph = with_shapes_of(prepared, sample);
  const Sizes sizes = estimate_sizes(graph);
  double work = count_products(graph, sizes) + kEachWeightByte * static_cast<double>(weight_bytes(graph)) + kEachNode;
  for (const NodeId id : ordered_nodes(graph)) {
    const ValueId output = graph.node(id).output();
    work += kEachNode + (output == kNone ? 0 : kEachElement * sizes[output]);
  }
  return static_cast<std::size_t>(std::clamp((quick ? 1e11 : 6e11) / work, quick ? 12.0 : 24.0, 2048.0));
}

void study_layers(Graph prepared, Graph quantized, std::span<const Sample> samples, Effort effort, Equalised equalised,
                  const Resources& resources, Monitor& monitor, Comparison& comparison) {
  // Taps read float32 only.
  widen_half_floats(quantized);
  LayerSettings settings{resources.session, affordable_runs(prepared, samples.front(), effort)};
  settings.session.threads = resources.threads;
  // Where equalisation is not known of, only a gross misfit counts, or a real error of gain would be hidden.
  if (equalised != Equalised::no) settings.rescaling_gain_db = equalised == Equalised::likely ? 3 : 12;
  // The optimiser keeps a float copy of every quantized weight.
  settings.session.optimise = resources.spare > 3 * weight_bytes(prepared);
  infer_shapes(quantized);
  const std::int64_t opset = std::max(prepared.opset(), quantized.opset());
  try {
    for (Graph* graph : {&prepared, &quantized}) {
      if (convert_opset(*graph, opset, monitor)) infer_shapes(*graph);
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::input) throw;
    return monitor.warn(text("the two models cannot share an opset, so layers were not compared. {}", error.what()));
  }
  measure_layers(prepared, quantized, samples, settings, monitor, comparison);
}

}  // namespace octile
