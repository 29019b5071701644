#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "graph/convert.h"
#include "verify/rules/parts.h"

namespace octile {
namespace {

// A product of two floats, rounded otherwise by another tool.
constexpr float kBiasScaleTolerance = 1e-3F;

int largest_stored_code(const Tensor& codes) {
  std::int8_t low = 0, high = 0;
  for (const std::byte byte : codes.bytes()) {
    low = std::min(low, static_cast<std::int8_t>(byte));
    high = std::max(high, static_cast<std::int8_t>(byte));
  }
  release_mapped(codes);
  return std::max<int>(-low, high);
}

/// What a QuantizeLinear will make of float weights. 0 if the scales do not fit them.
int largest_rounded_code(const Tensor& floats, const Quantizer& quantizer) {
  std::size_t run = floats.size();
  if (quantizer.granularity == Granularity::channel) {
    if (quantizer.axis < 0 || quantizer.axis >= std::ssize(floats.shape())) return 0;
    run = element_count(std::span(floats.shape()).subspan(quantizer.axis + 1));
  }
  const std::vector<float> values = to_floats(floats);
  float largest = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t channel = i / run % quantizer.scales.size();
    const float code = values[i] / quantizer.scales[channel] + static_cast<float>(quantizer.zero_points[channel]);
    largest = std::max(largest, std::abs(code));
  }
  return static_cast<int>(std::nearbyint(std::min(largest, 128.0F)));
}

class LayerChecker : RuleContext {
 public:
  explicit LayerChecker(const RuleContext& context) : RuleContext(context) {}

  void check(const Step& step, Precision precision) {
    const Trace& weight = step.inputs[step.data[1]];
    if (weight.source != kNone || weight.site == kNoIndex) return;
    if (is_integer(precision) || strict()) check_axis(step, weight.site);
    check_bias(step, weight.site, precision);
    if (precision == Precision::int8 || precision == Precision::dynamic) check_saturation(step, weight.site);
  }

 private:
  /// The codes, or the floats that will be rounded to them. Undefined if they are computed.
  Tensor stored_weight(std::size_t site) const {
    const SiteParts& parts = reading.parts[site];
    const Tensor* floats = graph.constant(graph.node(parts.node).input(0));
    return parts.codes.defined() || floats == nullptr ? parts.codes : *floats;
  }

  void check_axis(const Step& step, std::size_t site) const {
    const Node& node = graph.node(step.node);
    const Quantizer& quantizer = quantizer_of(site);
    const Node* maker = graph.producer(node.input(1));
    if (quantizer.granularity != Granularity::channel || maker == nullptr || maker->op != "DequantizeLinear") return;
    const auto rank = static_cast<int>(graph.value(maker->input(0)).rank().value_or(2));
    // A table and a head may share a site, each with its own axis.
    const int axis = static_cast<int>((maker->integer("axis", 1) + rank) % std::max(rank, 1));
    int wanted = axis;
    if (node.is("Conv")) wanted = 0;
    if (node.is("ConvTranspose") && !(node.integer("group", 1) > 1 && target.runtime.takes_any_model)) wanted = 1;
    if (node.is("Gemm")) wanted = node.integer("transB", 0) != 0 ? 0 : 1;
    if (node.is("MatMul")) wanted = rank - 1;
    if (axis == wanted) return;
    violation("axis", step.node,
              text("its weight '{}' has scales along axis {}, but its output channels lie along axis {}",
                   name_of_site(site), axis, wanted));
  }

  void check_bias(const Step& step, std::size_t weight, Precision precision) const {
    const Node& node = graph.node(step.node);
    if (!(node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm")) || node.input(2) == kNone) return;
    const std::size_t bias = step.inputs[2].site, input = step.inputs[0].grid;
    if (!target.integer_bias) {
      if (bias != kNoIndex && strict())
        violation("bias", step.node, text("its bias is quantized, and {} takes only a float one", target.name));
      return;
    }
    if (precision < Precision::int8 || input == kNoIndex || target.rule_for(node) == nullptr) return;
    if (bias != kNoIndex && quantizer_of(bias).type == DataType::int32)
      return check_bias_scale(step, quantizer_of(input), quantizer_of(weight), quantizer_of(bias));
    if (strict()) return violation("bias", step.node, text("its bias is not int32, as {} needs it", target.name));
    // With a quantizer after it, a runtime that rewrites eagerly rounds a float bias by itself.
    if (bias != kNoIndex || !target.rewrites_eagerly || reading.steps[step.last].results.empty())
      unfused("bias", step.node, "its bias is not int32, so it runs in float");
  }

  void check_bias_scale(const Step& step, const Quantizer& input, const Quantizer& weight,
                        const Quantizer& bias) const {
    if (input.scales.size() != 1 || weight.scales.empty() || bias.scales.empty()) return;
    for (std::size_t i = 0; i < std::max(weight.scales.size(), bias.scales.size()); ++i) {
      const float wanted = input.scales[0] * weight.scales[i % weight.scales.size()];
      const float given = bias.scales[i % bias.scales.size()];
      if (std::abs(given - wanted) <= kBiasScaleTolerance * wanted + std::numeric_limits<float>::min()) continue;
      return violation(
          "bias_scale", step.node,
          text("its bias has the scale {}, but the integer kernel assumes input times weight, {}", given, wanted));
    }
  }

  void check_saturation(const Step& step, std::size_t site) {
    const Node& node = graph.node(step.node);
    const Quantizer& quantizer = quantizer_of(site);
    const Tensor weight = stored_weight(site);
    if (quantizer.type != DataType::int8 || !weight.defined() || quantizer.scales.empty()) return;
    if (node.is("ConvTranspose") && target.rule_for(node) == nullptr) return;
    const std::int64_t groups = node.integer("group", 1);
    const bool depthwise =
        groups > 1 && weight.shape().size() > 2 && weight.shape()[0] == groups && weight.shape()[1] == 1;
    const int limit = depthwise ? target.weights.depthwise_limit : target.weights.limit;
    if (limit >= 127) return;
    const auto [entry, fresh] = largest_codes_.try_emplace(site, 0);
    if (fresh)
      entry->second = is_float(weight.type()) ? largest_rounded_code(weight, quantizer) : largest_stored_code(weight);
    if (entry->second <= limit) return;
    violation("weight_limit", step.node,
              text("its weight '{}' has codes up to {}, and above {} the sums can saturate{}", name_of_site(site),
                   entry->second, limit, strict() ? "" : " on x86 without VNNI"));
  }

  std::map<std::size_t, int> largest_codes_;  // by site
};

}  // namespace

void check_layers(const RuleContext& context) {
  LayerChecker checker(context);
  for (std::size_t index = 0; index < context.reading.steps.size(); ++index) {
    const Step& step = context.reading.steps[index];
    const Decision& decision = context.reading.plan.decisions[index];
    if (decision.layer && step.data.size() > 1) checker.check(step, decision.precision);
  }
}

}  // namespace octile
