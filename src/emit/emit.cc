#include "emit/emit.h"

#include <algorithm>

#include "emit/writer.h"
#include "format/element.h"
#include "format/standard.h"
#include "graph/convert.h"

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
  // ONNX lets a bias leave its zero point out, but Rockchip's compiler crashes on that.
  if (quantizer.type != DataType::int32 || !target.runtime.takes_any_model) {
    made.zero_point =
        graph.add_constant(site.value + "_zero_point", from_integers(quantizer.type, shape, quantizer.zero_points));
  }
  return made;
}

std::int64_t opset_for(const Plan& plan, const Target& target) {
  // Quantizers take float16 from opset 19 on.
  std::int64_t opset = target.half_quantizers && plan.float_type == DataType::float16 ? 19 : 13;
  for (const Quantizer& quantizer : plan.quantizers) {
    // Those are read by a Cast.
    if (quantizer.kind == QuantizerKind::weight && quantizer.type == DataType::int16 &&
        target.activations.wide_type != DataType::int16)
      continue;
    const bool blocked = quantizer.granularity == Granularity::block;
    // A runtime that pads blocks has an operator of its own for them.
    if (blocked && target.runtime.pads_blocks) continue;
    opset = std::max<std::int64_t>({opset, blocked ? 21 : 0, element_of(quantizer.type).least_opset});
    const StandardFormat* standard = standard_format(quantizer.type, quantizer.block_size);
    if (standard != nullptr && standard->scales.fraction_bits == 0 && target.weights.e8m0_scales)
      opset = std::max<std::int64_t>(opset, 24);
  }
  return opset;
}

}  // namespace octile
