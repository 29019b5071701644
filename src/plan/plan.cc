#include "octile/plan.h"

#include <algorithm>
#include <array>

namespace octile {

const Quantizer* Plan::quantizer_at(std::string_view name) const {
  const Decision* node = decision_of(name);
  for (const std::string_view value : {name, node != nullptr ? std::string_view(node->output) : name}) {
    const auto site = std::ranges::find(sites, value, &Site::value);
    if (site != sites.end()) return &quantizers[site->quantizer];
  }
  // A tensor inside a fused run is served by the quantizer at the run's end.
  const auto writer = std::ranges::find(decisions, name, &Decision::writes);
  return writer != decisions.end() && writer->output != name ? quantizer_at(writer->output) : nullptr;
}

const Decision* Plan::decision_of(std::string_view node) const {
  const auto found = std::ranges::find(decisions, node, &Decision::node);
  return found == decisions.end() ? nullptr : &*found;
}

std::string_view name_of(Granularity granularity) {
  return std::array{"tensor", "channel", "block"}[static_cast<std::size_t>(granularity)];
}

std::string_view name_of(QuantizerKind kind) {
  return std::array{"activation", "weight", "bias"}[static_cast<std::size_t>(kind)];
}

std::string_view name_of(Precision precision) {
  return std::array{"float", "weights4", "weights8", "dynamic", "int8", "int16"}[static_cast<std::size_t>(precision)];
}

std::string_view name_of(Cause cause) {
  return std::array{
      "quantized", "requested", "excluded",   "unsupported", "structure", "isolated",
      "slower",    "sensitive", "unmeasured", "inherited",   "not_float"}[static_cast<std::size_t>(cause)];
}

}  // namespace octile
