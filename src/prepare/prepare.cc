#include "prepare/prepare.h"

#include <algorithm>
#include <ranges>

#include "graph/order.h"
#include "io/onnx.h"
#include "prepare/rewrites.h"

namespace octile {

Prepared prepare(const Graph& original, const PrepareSettings& settings, Monitor& monitor) {
  Prepared prepared{.graph = original};
  Graph& graph = prepared.graph;
  prepared.halves = widen_half_floats(graph);
  prepared.widened = prepared.halves.type != DataType::undefined;
  prepared.rewritten = prepared.widened;
  // Folding comes first, since a conversion is simpler where ranks and parameters are known.
  fold_constants(graph, settings.session, monitor);
  if (convert_opset(graph, settings.least_opset, monitor)) {
    prepared.rewritten = true;
    fold_constants(graph, settings.session, monitor);
  }
  if (settings.most_opset > 0 && lower_opset(graph, settings.most_opset)) {
    prepared.rewritten = true;
    infer_shapes(graph);
  }
  if (settings.exposes_layers) {
    const auto fold_if = [&](bool changed) {
      if (changed) fold_constants(graph, settings.session, monitor);
      prepared.rewritten |= changed;
    };
    fold_if(unfuse_operators(graph));
    fold_if(fold_trained_weights(graph, settings.session));
    fold_if(settings.restores_weights && restore_weights(graph, settings.session));
    fold_if(normalise_products(graph));
    merge_equal_weights(graph);
  }
  if (settings.fuse) {
    drop_pass_throughs(graph);
    fold_pads(graph);
    prepared.rewritten |= normalise_gemms(graph);
    prepared.rewritten |= fold_scales(graph, monitor);
    remove_unused(graph);
  }
  monitor.check();
  infer_shapes(graph);
  return prepared;
}

void make_runnable(Graph& model, Monitor& monitor) {
  const auto is_bfloat16 = [&](ValueId id) { return model.value(id).type == DataType::bfloat16; };
  if (std::ranges::none_of(std::views::iota(0, static_cast<ValueId>(model.value_limit())), is_bfloat16)) return;
  if (widen_half_floats(model).type != DataType::undefined)
    monitor.note("the model is run in float32 for comparing and timing, since runtimes lack bfloat16 kernels");
}

}  // namespace octile
