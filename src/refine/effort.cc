#include "refine/effort.h"

#include <algorithm>

#include "data/source.h"
#include "graph/order.h"

namespace octile {
namespace {

// The search grows with the number of layers, up to about one second of two cores.
constexpr double kProductsForEachLayer = 2.5e9;
constexpr double kMostBaseProducts = 1.5e11;
// Larger models get more: a share of the calibration pass, and a share for each weight.
constexpr double kShareOfCalibration = 0.4;
constexpr double kProductsForEachWeight = 6000;
constexpr double kThoroughFactor = 15;
// Beyond a second copy of the weights: small Gram matrices, outputs to compare and a second model's own needs.
constexpr std::uint64_t kLeastRoom = 48'000'000;
// The float model, the first draft and two refinements are each judged once, and layers are measured once.
constexpr double kFewestRuns = 5;
// Starting a node takes about as long as this many multiply-adds.
constexpr double kNodeProducts = 1e5;

}  // namespace

Allowance allowance_for(const Graph& graph, const StatisticsData& statistics, const RefineSettings& settings) {
  const bool thorough = settings.options.effort == Effort::thorough;
  double weights = 0;
  double base = 0;
  double products = count_products(graph, measured_sizes(graph, statistics));
  for (const NodeId id : ordered_nodes(graph)) {
    products += kNodeProducts;
    if (layer_of(graph, id)) base = std::min(base + kProductsForEachLayer, kMostBaseProducts);
    if (const std::optional<Layer> layer = layer_of(graph, id))
      weights += static_cast<double>(layer->outputs * layer->width());
  }
  const double calibration = products * static_cast<double>(std::min(statistics.runs, kDefaultSamples));
  const double runs = (base + kShareOfCalibration * calibration + kProductsForEachWeight * weights) *
                      (thorough ? kThoroughFactor : 1) / products;
  const auto share = [&](double part, std::size_t fewest, std::size_t most) {
    return std::min(most, std::max(fewest, static_cast<std::size_t>(part * runs)));
  };

  const std::uint64_t spare = settings.resources.spare;
  const auto weight_bytes = static_cast<std::uint64_t>(weights) * sizeof(float);
  Allowance allowance{.fits = spare >= weight_bytes + kLeastRoom,
                      .affordable = runs >= kFewestRuns || settings.options.min_sqnr || settings.options.metric,
                      .held_out = statistics.kept.size() > settings.reserved,
                      .probe_runs = share(0.4, 0, thorough ? 20000 : 1500),
                      .gram_rows = thorough ? 16384U : 4096U,
                      .gram_block = thorough ? 2304U : 1152U,
                      .gram_bytes = std::min<std::uint64_t>((spare - std::min(spare, weight_bytes)) / 2,
                                                            thorough ? 1'000'000'000 : 130'000'000)};
  const std::span<const KeptSample> usable =
      std::span(statistics.kept).subspan(allowance.held_out ? settings.reserved : 0);
  const std::size_t judges = share(0.1, 1, std::clamp<std::size_t>(usable.size() / 3, 1, 32));
  const std::span<const KeptSample> rest = usable.size() > judges ? usable.subspan(judges) : usable;
  for (const KeptSample& kept : usable.first(judges)) allowance.judge.push_back(kept.sample);
  for (const KeptSample& kept : rest.first(share(0.3, 1, rest.size()))) allowance.fit.push_back(kept.sample);
  return allowance;
}

}  // namespace octile
