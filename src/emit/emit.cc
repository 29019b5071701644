#include "emit/emit.h"

#include <algorithm>
#include <cmath>

#include "emit/blocks.h"
#include "emit/codes.h"
#include "emit/lookup.h"
#include "emit/writer.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "plan/metadata.h"

namespace octile {

Writer::Writer(Graph& changed, const Plan& from, const Target& for_target)
    : graph(changed), plan(from), target(for_target) {
  precisions_.reserve(plan.decisions.size());
  for (const Decision& decision : plan.decisions) precisions_[decision.node] = decision.precision;
}

Precision Writer::precision_of(const Node& node) const {
  const auto found = precisions_.find(node.name());
  return found == precisions_.end() ? Precision::floating : found->second;
}

Writer::Parameters Writer::parameters_of(const Site& site) {
  Parameters& made = parameters_[site.quantizer];
  if (made.scale != kNone) return made;
  const Quantizer& quantizer = quantizer_of(site);
  const Shape shape = quantizer.granularity == Granularity::tensor ? Shape{} : Shape{std::ssize(quantizer.scales)};
  made.scale = graph.add_constant(site.value + "_scale", Tensor::of(shape, quantizer.scales));
  if (quantizer.type != DataType::int32) {
    made.zero_point =
        graph.add_constant(site.value + "_zero_point", from_integers(quantizer.type, shape, quantizer.zero_points));
  }
  return made;
}

std::int64_t opset_for(const Plan& plan, const Target& target) {
  std::int64_t opset = std::max<std::int64_t>(13, opset_for_blocks(plan, target));
  for (const Quantizer& quantizer : plan.quantizers) {
    if (quantizer.type == DataType::float8e4m3fn) opset = std::max<std::int64_t>(opset, 19);
    if (bits_of(quantizer.type) == 16) opset = std::max<std::int64_t>(opset, 21);
  }
  return opset;
}

Graph emit(Graph equalised, const Plan& plan, const Target& target) {
  Writer writer(equalised, plan, target);
  shift_biases(equalised, plan);
  write_activation_sites(writer);
  write_constant_sites(writer);
  if (target.rewrites_eagerly) guard_against_rewrites(writer);
  remove_unused(equalised);
  store_decisions(equalised, plan);
  return equalised;
}

Graph emit_rounded_floats(Graph equalised, const Plan& plan) {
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

}  // namespace octile
