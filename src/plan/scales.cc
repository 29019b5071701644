#include "plan/scales.h"

#include <cmath>

#include "format/element.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "plan/inherited.h"

namespace octile {
namespace {

// For a channel of zeros any scale is exact. This one is fine enough for the bias, and is a normal float16.
constexpr float kScaleOfZeros = 0x1p-14F;
// Half of the accumulator is left for the products.
constexpr double kLargestBiasCode = 0x1p30;

float usable(const Target& target, double scale) {
  scale = std::max(scale, static_cast<double>(target.least_scale));
  if (target.half_quantizers) {
    const double step =
        std::max<double>(std::exp2(std::ilogb(scale) - kFloat16Numbers.fraction_bits), kFloat16Numbers.least_step);
    scale = std::ceil(scale / step) * step;
  }
  return static_cast<float>(target.power_of_two ? std::exp2(std::ceil(std::log2(scale))) : scale);
}

/// The bias that the layer's kernel adds to its integer sums. Null if there is none.
const Tensor* kernel_bias(const Graph& graph, const Target& target, NodeId id) {
  const Node& node = graph.node(id);
  const OperatorRule* rule = target.rule_for(node);
  const Use added = rule != nullptr && rule->takes_bias ? bias_after(graph, node) : Use{};
  return graph.constant(added.node != kNone ? graph.node(added.node).input(added.input) : node.input(2));
}

}  // namespace

Quantizer activation_quantizer(const Target& target, Precision precision, Range range, std::optional<Range> bounds) {
  if (precision == Precision::dynamic) return {.dynamic = true};
  const DataType type = precision == Precision::int16 ? target.activations.wide_type : target.activations.type;
  const Range codes{static_cast<float>(element_of(type).lowest), static_cast<float>(element_of(type).highest)};
  range = covering(range, {0, 0});
  if (range.low == range.high) range.high = bounds ? std::min(1.0F, bounds->high) : 1;
  const double steps = codes.high - codes.low;

  double scale = 0;
  double zero_point = 0;
  if (!target.activations.symmetric) {
    scale = usable(target, (static_cast<double>(range.high) - range.low) / steps);
    zero_point = std::clamp<double>(std::nearbyint(codes.low - range.low / scale), codes.low, codes.high);
  } else if (codes.low == 0 && range.low == 0 && !target.activations.always_centred) {
    scale = usable(target, range.high / steps);
  } else {
    zero_point = codes.low == 0 ? (steps + 1) / 2 : 0;
    scale = usable(target, std::max(-range.low, range.high) / (codes.high - zero_point));
  }
  if (bounds && !target.power_of_two && range.low >= bounds->low && range.high <= bounds->high) {
    double within = scale;
    if (zero_point < codes.high) within = std::min(within, bounds->high / (codes.high - zero_point));
    if (zero_point > codes.low && bounds->low < 0) within = std::min(within, bounds->low / (codes.low - zero_point));
    // If fitting would cut into the range, the clip stays a node of its own instead.
    if (within > 0.98 * scale) scale = within;
  }
  Quantizer quantizer{.type = type,
                      .symmetric = target.activations.symmetric,
                      .lowest = static_cast<std::int32_t>(codes.low),
                      .highest = static_cast<std::int32_t>(codes.high),
                      .scales = {static_cast<float>(scale)},
                      .zero_points = {static_cast<std::int32_t>(zero_point)}};
  // Rounding the scale to float may have pushed an end just past its bound.
  const Range span = span_of(quantizer);
  const auto just_past = [](float end, float bound) {
    return std::abs(end) > std::abs(bound) && std::abs(end) < std::abs(bound) * 1.000001F;
  };
  if (bounds && (just_past(span.high, bounds->high) || just_past(span.low, bounds->low))) {
    quantizer.scales[0] = std::nextafter(quantizer.scales[0], 0.0F);
  }
  return quantizer;
}

Quantizer group_quantizer(const Draft& draft, const Target& target, const Placement& placement, const Group& group) {
  Precision precision = Precision::dynamic;
  for (const std::size_t site : group.sites) precision = std::max(precision, placement.sites[site].precision);
  Range range;
  if (precision != Precision::dynamic) {
    for (const ValueId id : group.measured) range = covering(range, draft.ranges.at(draft.graph.value(id).name()));
  }
  // A range from an override or a table may reach past the clip, where there are no values.
  if (group.bounds && !target.fully_integer)
    range = {std::max(range.low, group.bounds->low), std::min(range.high, group.bounds->high)};
  Quantizer quantizer = activation_quantizer(target, precision, range, group.bounds);
  if (const PlacedSite& first = placement.sites[group.sites.front()];
      first.has_fixed_grid && group.measured.size() == 1) {
    const Node& writer = draft.graph.node(placement.writer_of(draft.graph.value(first.value)));
    const std::vector<double>& grid = target.rule_for(writer)->wide_grid;
    quantizer.scales = {static_cast<float>(grid[0])};
    quantizer.zero_points = {static_cast<std::int32_t>(grid[1])};
  }
  // Where the model came with a quantizer, a second one would only add error.
  const std::optional<Quantizer> present =
      group.measured.size() == 1 ? inherited_quantizer(draft.graph, group.measured.front()) : std::nullopt;
  if (present && !quantizer.dynamic && present->type == quantizer.type &&
      (!quantizer.symmetric || present->zero_points == quantizer.zero_points)) {
    quantizer.scales = present->scales;
    quantizer.zero_points = present->zero_points;
  }
  return quantizer;
}

Range span_of(const Quantizer& quantizer) {
  const auto real = [&](std::int32_t code) {
    return quantizer.scales[0] * static_cast<float>(code - quantizer.zero_points[0]);
  };
  return {real(quantizer.lowest), real(quantizer.highest)};
}

Quantizer weight_quantizer(const Draft& draft, const Target& target, NodeId id, float input_scale) {
  if (const NodeId head = draft.weight_of(id)->tied_head;
      head != kNone && !target.weights.integer_lookups && draft.is_quantized(*draft.weight_of(head))) {
    Quantizer of_head = weight_quantizer(draft, target, head, 0);
    of_head.axis = 0;
    if (of_head.type == DataType::int8 && of_head.granularity == Granularity::channel) return of_head;
  }
  const Choice& choice = *draft.choices[id];
  const std::optional<Layer> layer = layer_of(draft.graph, id);
  // A grouped ConvTranspose has no axis that runs over all its output channels. A depthwise one has, but compilers
  // for other hardware take only axis 1.
  const bool has_axis = !layer || layer->kind != Layer::Kind::conv_transpose || layer->groups == 1 ||
                        (layer->weight_axis == 0 && target.runtime.takes_any_model);
  const bool per_channel = (layer || !target.weights.integer_lookups) && has_axis &&
                           choice.granularity.value_or(target.weights.granularity) == Granularity::channel;
  const bool narrow = choice.narrow_weights;
  WeightFormat format{narrow  ? DataType::int4
                      : layer ? target.weights.type
                              : DataType::int8,
                      per_channel ? Granularity::channel : Granularity::tensor};
  // A layer that repair lifts to float keeps the codes that were chosen for its integer kernel.
  const bool multiplies_bytes = choice.precision == Precision::int8 || choice.precision == Precision::dynamic ||
                                (choice.precision == Precision::weights8 && choice.cause == Cause::sensitive);
  format.limit = narrow                                  ? 0
                 : format.type == DataType::float8e4m3fn ? element_of(format.type).highest
                 : !multiplies_bytes                     ? 127
                 : layer->is_depthwise()                 ? target.weights.depthwise_limit
                                                         : target.weights.limit;
  Quantizer quantizer = format.quantizer(layer ? layer->weight_axis : 0);

  const double reach = target.weights.reach > 0 ? target.weights.reach : static_cast<double>(quantizer.highest);
  std::vector<double> scales;
  for (const float extent : draft.weight_of(id)->extents) scales.push_back(extent / reach);
  if (narrow) scales.assign(draft.weight_of(id)->narrow_scales.begin(), draft.weight_of(id)->narrow_scales.end());
  if (per_channel) std::ranges::replace(scales, 0.0, kScaleOfZeros);
  const Tensor* bias = layer ? kernel_bias(draft.graph, target, id) : nullptr;
  if (bias != nullptr && target.integer_bias && input_scale > 0) {
    const std::vector<float> biases = to_floats(*bias);
    for (std::size_t i = 0; i < scales.size(); ++i)
      scales[i] = std::max(scales[i], std::abs(biases[i]) / (kLargestBiasCode * input_scale));
  }
  if (!per_channel) {
    const double largest = std::ranges::max(scales);
    scales = {largest > 0 ? largest : kScaleOfZeros};
  }
  for (const double scale : scales) quantizer.scales.push_back(usable(target, scale));
  quantizer.zero_points.resize(scales.size());
  return quantizer;
}

}  // namespace octile
