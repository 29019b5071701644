#include "backends/kendryte/backend.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "calibrate/choose.h"
#include "calibrate/keeper.h"
#include "emit/emit.h"
#include "emit/lookup.h"
#include "format/nearest.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

/// The model's outputs, and the values that they are only rearranged from.
std::set<std::string> output_values(const Graph& graph) {
  std::set<std::string> names;
  for (const ValueId id : graph.outputs()) names.insert(graph.value(id).name());
  const auto is_output = [&](ValueId id) { return id != kNone && names.contains(graph.value(id).name()); };
  std::vector<NodeId> order = ordered_nodes(graph);
  std::ranges::reverse(order);
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    if (!only_moves_values(graph, node) || std::ranges::none_of(node.outputs(), is_output)) continue;
    for (const int index : data_inputs(node)) names.insert(graph.value(node.input(index)).name());
  }
  return names;
}

/// nncase quantizes outputs too, and their rare extremes are the answers: the top class, the one detection.
void unclip_outputs(const Build& build, const Graph& graph, Ranges& ranges) {
  if (!build.options.ranges.empty()) return;
  const RangeGoal plain{Method::minmax, build.options.percentile};
  const Ranges extremes =
      RangeChooser(graph, build.target, plain, build.scopes).choose_all(graph, build.statistics, build.threads);
  for (const std::string& name : output_values(graph)) {
    if (const auto found = extremes.find(name); found != extremes.end()) ranges[name] = found->second;
  }
}

/// nncase has the last word on which layers run in integer.
void take_over_decisions(const Kmodel& kmodel, Plan& plan) {
  for (Decision& decision : plan.decisions) {
    if (!decision.layer) continue;
    const bool on_kpu = std::ranges::count(kmodel.kpu_layers(), decision.node) > 0;
    decision.precision = on_kpu ? Precision::int8 : Precision::floating;
    decision.cause = on_kpu ? Cause::quantized : Cause::unsupported;
    decision.reason = on_kpu ? "nncase put it on the KPU" : "nncase left it on the CPU";
  }
}

/// The equalised model, still float, with its weights on the plan's grids and its biases corrected. Each channel's
/// largest weight is left exact, so that nncase, which rounds by itself, finds the same grid.
Graph with_rounded_floats(Graph equalised, const Plan& plan) {
  shift_biases(equalised, plan);
  for (const Site& site : plan.sites) {
    if (!site.codes.defined()) continue;
    const Layer layer = *layer_of(equalised, node_named(equalised, site.readers.front().node));
    const std::vector<float> exact =
        to_rows(layer, to_floats(*equalised.constant(value_read(equalised, site.readers.front()))));
    std::vector<float> rows = to_rows(layer, dequantized(site.codes, plan.quantizers[site.quantizer]));
    for (auto row = exact.begin(); row != exact.end(); row += static_cast<std::ptrdiff_t>(layer.width())) {
      const auto largest =
          std::ranges::max_element(std::span(row, layer.width()), {}, [](float weight) { return std::abs(weight); });
      rows[&*largest - exact.data()] = *largest;
    }
    const Tensor rounded = Tensor::of(layer.weight_shape, from_rows(layer, std::move(rows)));
    const ValueId weight = equalised.add_constant(site.value + "_rounded", rounded);
    for (const Reader& reader : site.readers) redirect(equalised, reader, weight);
  }
  remove_unused(equalised);
  return equalised;
}

}  // namespace

Artifact KendryteBackend::finish(Graph equalised, Plan& plan, const Build& build) const {
  const std::vector<Sample> samples = feeds_of(build.statistics.kept);
  unclip_outputs(build, equalised, plan.ranges);
  if (build.target.weights.reach > 0) equalised = with_rounded_floats(std::move(equalised), plan);
  const Stage stage(build.monitor, "Compiling");
  std::unique_ptr<Kmodel> kmodel =
      compile_kendryte({build.target.name, equalised, plan.ranges, samples, build.options, extras_}, build.monitor);
  take_over_decisions(*kmodel, plan);
  return {std::move(equalised), std::move(kmodel)};
}

}  // namespace octile
