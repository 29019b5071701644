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
constexpr double kFewestRuns = 5, kFewestLoads = 3;
// The runtime's time to load a quantized model grows with the square of its nodes, by this many multiply-adds a pair.
constexpr double kProductsForNodePair = 2500;
// Starting a node takes about as long as this many multiply-adds.
constexpr double kNodeProducts = 1e5;
// The float model's outputs for one sample, held for judging and for probing, and a trial's as they are copied out.
constexpr double kAnswerCopies = 4;
constexpr double kMostAnswerBytes = 250e6;
constexpr std::size_t kMostChecked = 32;

/// Samples run side by side, so an odd one takes as long as two.
std::size_t in_pairs(std::size_t count) { return count > 1 ? count - (count % 2) : count; }

}  // namespace

bool Workload::is_brief(std::size_t runs) const {
  // Rearranging a weight, on one core, takes about as long as the faster layout saves on this many outputs.
  constexpr double kOutputsForWeight = 8;
  // The runtime also compares each node that it adds with all others. A pair takes as long as this many weights.
  constexpr double kWeightsForPair = 3;
  const double loading = kernel_weights + (kWeightsForPair * static_cast<double>(nodes * nodes));
  return static_cast<double>(runs) * kernel_outputs < kOutputsForWeight * loading;
}

Workload workload_of(const Graph& graph, const Sizes& sizes, std::size_t calibration_runs) {
  Workload workload{.products = count_products(graph, sizes), .calibration_runs = calibration_runs};
  for (const NodeId id : ordered_nodes(graph)) {
    ++workload.nodes;
    const std::optional<Layer> layer = layer_of(graph, id);
    if (!layer) continue;
    ++workload.layers;
    const auto weights = static_cast<double>(layer->outputs * layer->width());
    workload.weights += weights;
    if (!layer->is_convolution()) continue;
    workload.kernel_weights += weights;
    workload.kernel_outputs += sizes[graph.node(id).output()];
  }
  for (const ValueId id : graph.outputs()) workload.output_bytes += sizes[id] * sizeof(float);
  return workload;
}

Allowance allowance_for(const Workload& workload, const Budget& budget, std::size_t kept, std::uint64_t spare) {
  const double each_run = workload.products + kNodeProducts * static_cast<double>(workload.nodes);
  const double base =
      std::clamp(kProductsForEachLayer * static_cast<double>(workload.layers), kLeastBaseProducts, kMostBaseProducts);
  const double calibration = each_run * static_cast<double>(std::min(workload.calibration_runs, kDefaultSamples));
  const double work =
      (base + kShareOfCalibration * calibration + kProductsForEachWeight * workload.weights) * budget.work;
  const double runs = work / std::max(each_run, 1.0);
  const double each_load = kProductsForNodePair * static_cast<double>(workload.nodes * workload.nodes);
  const auto share = [&](double part, std::size_t fewest, std::size_t most) {
    return std::min(most, std::max(fewest, static_cast<std::size_t>(part * runs)));
  };
  const auto weight_bytes = static_cast<std::uint64_t>(workload.weights) * sizeof(float);
  // Half of the room goes to Hessians, and an eighth each to the outputs that judge and to those that probe.
  const std::uint64_t room = spare - std::min(spare, weight_bytes);
  const double answers =
      std::min(static_cast<double>(room) / 8, kMostAnswerBytes) / std::max(workload.output_bytes, 1.0);
  Allowance allowance{.fits = room >= kLeastRoom + static_cast<std::uint64_t>(kAnswerCopies * workload.output_bytes),
                      .affordable = work >= (kFewestRuns * each_run) + (kFewestLoads * each_load),
                      .answers = std::max<std::size_t>(static_cast<std::size_t>(answers), 1),
                      .probes = share(budget.probe_share, 0, budget.most_probes),
                      .hessian_bytes = std::min(room / 2, budget.hessian_bytes)};
  const auto checkable = static_cast<std::size_t>(budget.check_products / std::max(workload.products, 1e6));
  allowance.checking =
      std::min(kept, std::clamp<std::size_t>(std::min(kept / budget.check_share, checkable), 1, kMostChecked));
  const std::size_t usable = kept > allowance.checking ? kept - allowance.checking : kept;
  const std::size_t most_judging = std::max<std::size_t>(std::min(usable / 3, budget.most_judging), 1);
  allowance.judging = in_pairs(std::min({usable, allowance.answers, share(budget.judge_share, 1, most_judging)}));
  const std::size_t others = usable > allowance.judging ? usable - allowance.judging : usable;
  // A sample gives each weight this many patches, so large pictures need few samples and short sentences many.
  const double patches = std::max(workload.products / std::max(workload.weights, 1.0), 1.0);
  const auto wanted = static_cast<std::size_t>(static_cast<double>(budget.hessian_rows) / 2 / patches);
  allowance.fitting =
      in_pairs(share(budget.fit_share, 1, std::min(others, std::max({wanted, budget.enough_fitting, std::size_t{1}}))));
  return allowance;
}

}  // namespace octile
