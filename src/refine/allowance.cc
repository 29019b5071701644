#include "refine/allowance.h"

#include <algorithm>

#include "data/source.h"
#include "graph/order.h"

namespace octile {
namespace {

// The search grows with the number of layers, up to about one second of two cores.
constexpr double kProductsForEachLayer = 2.5e9;
constexpr double kLeastBaseProducts = 4e10, kMostBaseProducts = 1.5e11;
// Larger models get more: a share of the calibration pass, and a share for each weight.
constexpr double kShareOfCalibration = 0.4;
constexpr double kProductsForEachWeight = 6000;
// Beyond a second copy of the weights: small Hessians, outputs to compare and a second model's own needs.
constexpr std::uint64_t kLeastRoom = 48'000'000;
// The float model, the first draft and two refinements are each judged once, and layers are measured once.
constexpr double kFewestRuns = 5;
// Starting a node takes about as long as this many multiply-adds.
constexpr double kNodeProducts = 1e5;
// The float model's outputs for one sample, held for judging and for probing, and a trial's as they are copied out.
constexpr double kAnswerCopies = 4;
constexpr double kMostAnswerBytes = 250e6;
constexpr std::size_t kMostChecked = 32;

}  // namespace

Workload workload_of(const Graph& graph, const Sizes& sizes, std::size_t calibration_runs) {
  Workload workload{.products = count_products(graph, sizes), .calibration_runs = calibration_runs};
  for (const NodeId id : ordered_nodes(graph)) {
    ++workload.nodes;
    const std::optional<Layer> layer = layer_of(graph, id);
    if (!layer) continue;
    ++workload.layers;
    workload.weights += static_cast<double>(layer->outputs * layer->width());
  }
  for (const ValueId id : graph.outputs()) workload.output_bytes += sizes[id] * sizeof(float);
  return workload;
}

Allowance allowance_for(const Workload& workload, const Budget& budget, std::size_t kept, std::uint64_t spare) {
  const double each_run = workload.products + kNodeProducts * static_cast<double>(workload.nodes);
  const double base =
      std::clamp(kProductsForEachLayer * static_cast<double>(workload.layers), kLeastBaseProducts, kMostBaseProducts);
  const double calibration = each_run * static_cast<double>(std::min(workload.calibration_runs, kDefaultSamples));
  const double runs = (base + kShareOfCalibration * calibration + kProductsForEachWeight * workload.weights) *
                      budget.work / std::max(each_run, 1.0);
  const auto share = [&](double part, std::size_t fewest, std::size_t most) {
    return std::min(most, std::max(fewest, static_cast<std::size_t>(part * runs)));
  };
  const auto weight_bytes = static_cast<std::uint64_t>(workload.weights) * sizeof(float);
  // Half of the room goes to Hessians, and an eighth each to the outputs that judge and to those that probe.
  const std::uint64_t room = spare - std::min(spare, weight_bytes);
  const double answers =
      std::min(static_cast<double>(room) / 8, kMostAnswerBytes) / std::max(workload.output_bytes, 1.0);
  Allowance allowance{.fits = room >= kLeastRoom + static_cast<std::uint64_t>(kAnswerCopies * workload.output_bytes),
                      .affordable = runs >= kFewestRuns,
                      .answers = std::max<std::size_t>(static_cast<std::size_t>(answers), 1),
                      .probes = share(budget.probe_share, 0, budget.most_probes),
                      .hessian_bytes = std::min(room / 2, budget.hessian_bytes)};
  const auto checkable = static_cast<std::size_t>(budget.check_products / std::max(workload.products, 1e6));
  allowance.checking =
      std::min(kept, std::clamp<std::size_t>(std::min(kept / budget.check_share, checkable), 1, kMostChecked));
  const std::size_t usable = kept > allowance.checking ? kept - allowance.checking : kept;
  allowance.judging =
      std::min({usable, allowance.answers, share(0.1, 1, std::clamp<std::size_t>(usable / 3, 1, kMostChecked))});
  allowance.fitting = share(budget.fit_share, 1, usable > allowance.judging ? usable - allowance.judging : usable);
  return allowance;
}

}  // namespace octile
