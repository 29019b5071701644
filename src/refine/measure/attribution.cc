#include "refine/measure/attribution.h"

#include <algorithm>

namespace octile {
namespace {

// 256 times finer steps.
constexpr double kWideShare = 1.0 / 65536;
// Steps 16 times as coarse.
constexpr double kNarrowFactor = 256;

bool is_wide(const Placement& placement, const ErrorSource& source) {
  return source.group && placement.sites[placement.groups[*source.group].sites.front()].precision == Precision::int16;
}

}  // namespace

double Sensitivity::of_group(const Placement& placement, const Group& group) const {
  double most = 0;
  for (const std::size_t index : group.sites) {
    const PlacedSite& site = placement.sites[index];
    most = std::max(most, of_value[site.value] * (site.precision == Precision::int16 ? kWideShare : 1));
  }
  return most;
}

double Sensitivity::of_layer(const Placement& placement, NodeId id) const {
  const Choice& choice = placement.nodes[id];
  return choice.precision == Precision::floating ? 0 : of_weights[id] * (choice.narrow_weights ? kNarrowFactor : 1);
}

double Sensitivity::total(const Placement& placement) const {
  double sum = 0;
  for (const Group& group : placement.groups) sum += of_group(placement, group);
  for (const NodeId id : placement.order) sum += of_layer(placement, id);
  return sum;
}

void record_loss(const Placement& placement, const ErrorSource& source, double loss, Sensitivity& sensitivity) {
  if (!source.group) {
    sensitivity.of_weights[source.layer] = placement.nodes[source.layer].narrow_weights ? loss / kNarrowFactor : loss;
    return;
  }
  for (const std::size_t index : placement.groups[*source.group].sites)
    sensitivity.of_value[placement.sites[index].value] = is_wide(placement, source) ? loss / kWideShare : loss;
}

Sensitivity sensitivity_from(const Graph& graph, const Placement& placement, std::span<const ErrorSource> sources,
                             std::span<const SourceRun> runs) {
  Sensitivity sensitivity{std::vector<double>(graph.value_limit()), std::vector<double>(graph.node_limit())};
  const auto weight_of = [&](const ErrorSource& source) { return is_wide(placement, source) ? kWideShare : 1; };
  // A value that changes width has two quantizers. The one of 8 bits goes last, since it shows what 8 bits cost there.
  for (const bool wide : {true, false}) {
    for (const SourceRun& run : runs) {
      double total = 0;
      for (const ErrorSource& source : sources.subspan(run.first, run.count)) total += weight_of(source);
      for (const ErrorSource& source : sources.subspan(run.first, run.count)) {
        if (is_wide(placement, source) == wide)
          record_loss(placement, source, run.loss * weight_of(source) / total, sensitivity);
      }
    }
  }
  return sensitivity;
}

}  // namespace octile
