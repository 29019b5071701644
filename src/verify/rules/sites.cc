#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "graph/convert.h"
#include "verify/rules/parts.h"

namespace octile {
namespace {

class SiteChecker : RuleContext {
 public:
  SiteChecker(const RuleContext& context, std::size_t site, bool weight_of_layer, bool weights_only)
      : RuleContext(context),
        site_(reading.plan.sites[site]),
        parts_(reading.parts[site]),
        quantizer_(quantizer_of(site)),
        weight_(weight_of_layer),
        weights_only_(weights_only) {}

  void run() const {
    check_scales();
    if (quantizer_.kind == QuantizerKind::bias) return;
    if (quantizer_.dynamic) return check_dynamic();
    if (is_activation()) check_activation();
    // A constant that a Cast and a Mul restore is plain arithmetic to the target.
    if (!strict() || graph.node(parts_.node).is("Mul")) return;
    if (check_explicit()) {
      check_type();
      check_zero_points();
    }
    if (weight_) check_granularity();
  }

 private:
  bool is_activation() const { return quantizer_.kind == QuantizerKind::activation; }
  void refuse(const char* rule, const std::string& what) const {
    violation(rule, parts_.node, text("'{}' {}", site_.value, what));
  }
  void stays_float(const char* rule, const std::string& what) const {
    unfused(rule, parts_.node, text("'{}' {}", site_.value, what));
  }

  void check_scales() const {
    if (!is_float(parts_.scale.type())) return;
    const bool exact = quantizer_.kind != QuantizerKind::bias && strict();
    // Weights that are only stored small may have a scale of any sign, which gains them one more code.
    const bool any_sign = weights_only_ && !strict();
    for (const float scale : to_floats(parts_.scale)) {
      int exponent = 0;
      if (!std::isfinite(scale) || (scale <= 0 && !any_sign))
        return refuse("scale", text("has the scale {}, which is not positive and finite", scale));
      if (exact && scale < target.least_scale)
        return refuse("scale", text("has the scale {}, below {}'s least, {}", scale, target.name, target.least_scale));
      if (exact && target.power_of_two && std::frexp(scale, &exponent) != 0.5F)
        return refuse("power_of_two", text("has the scale {}, which is no power of two", scale));
    }
  }

  void check_dynamic() const {
    if (std::ranges::any_of(target.operators, [](const auto& entry) { return entry.second.dynamic; })) return;
    const std::string what = text("gets its scale at run time, and {} needs a fixed one", target.name);
    strict() ? refuse("dynamic", what) : stays_float("dynamic", what);
  }

  void check_activation() const {
    if (quantizer_.granularity != Granularity::tensor && !target.runtime.channel_activations) {
      const std::string what = text("is an activation with a scale for each {}, and {} needs one for the tensor",
                                    name_of(quantizer_.granularity), target.name);
      strict() ? refuse("per_tensor", what) : stays_float("per_tensor", what);
    }
    if (!strict() && quantizer_.type >= DataType::float8e4m3fn && !target.activations.fp8)
      stays_float("type", text("is {}, for which {} has no kernels", name_of(quantizer_.type), target.name));
    if (target.signed_needs_one_reader && quantizer_.type == DataType::int8 && site_.readers.size() > 1)
      stays_float("signed", "is int8 and has several readers, so on x86 they and its writer run in float; use uint8");
  }

  /// TensorRT's defaults are not ONNX's. False if the type is therefore in doubt.
  bool check_explicit() const {
    const Node& node = graph.node(parts_.node);
    if (!target.activations.zero_point_zero || !node.op.ends_with("uantizeLinear")) return true;
    if (quantizer_.granularity == Granularity::channel && quantizer_.axis != 0 && !node.attributes.contains("axis"))
      refuse("explicit_axis", text("has no axis attribute, which is 1 in ONNX but 0 in {}", target.name));
    if (node.op != "QuantizeLinear" || parts_.has_zero_point || node.attributes.contains("output_dtype")) return true;
    refuse("explicit_zero_point", text("has no zero point, which means uint8 in ONNX but int8 in {}", target.name));
    return false;
  }

  /// Whether the site is a table, or the rows that were looked up in one.
  bool is_lookup() const {
    const Node& node = graph.node(parts_.node);
    const Node* maker = graph.producer(node.input(0));
    const auto is_gather = [&](Use use) { return graph.node(use.node).is("Gather"); };
    return maker != nullptr ? maker->is("Gather") : std::ranges::any_of(graph.value(node.output()).uses(), is_gather);
  }

  void check_type() const {
    if (target.weights.integer_lookups && quantizer_.lowest < 0 && is_lookup()) return;
    const DataType type = quantizer_.type, usual = weight_ ? target.weights.type : target.activations.type;
    if (type == usual || (type == DataType::float8e4m3fn && target.activations.fp8)) return;
    if (type == DataType::int8 && usual == DataType::float8e4m3fn) return;
    if (!weight_ && (type == target.activations.wide_type || type == target.activations.lifted_type)) return;
    if (weight_ && (weights_only_ ? type == DataType::float4e2m1 && target.weights.fp4
                                  : type == DataType::int4 && target.weights.int4))
      return;
    const bool small = type == DataType::int4 || (bits_of(type) <= 8 && !target.activations.zero_point_zero);
    if (weights_only_ && target.weights.blocks && small) return;
    refuse("type", text("is {}, and {} takes {} there", name_of(type), target.name, name_of(usual)));
  }

  void check_zero_points() const {
    const bool all_zero = quantizer_.lowest < 0
                              ? quantizer_.symmetric
                              : std::ranges::count(quantizer_.zero_points, 0) == std::ssize(quantizer_.zero_points);
    if (target.activations.zero_point_zero && !all_zero)
      return refuse("zero_point", text("has a zero point other than 0, which {} refuses", target.name));
    const bool centred = weight_ ? !weights_only_ : target.activations.symmetric;
    if (centred && !all_zero && !quantizer_.symmetric)
      refuse("zero_point", text("is not symmetric, as {} needs it to be", target.name));
  }

  void check_granularity() const {
    if (quantizer_.granularity == Granularity::channel && target.weights.granularity == Granularity::tensor)
      refuse("per_tensor", text("has a scale for each channel, and {} takes one for each weight", target.name));
    if (quantizer_.granularity != Granularity::block) return;
    if (!target.weights.blocks) return refuse("blocks", text("is in blocks, which {} does not take", target.name));
    const Shape& shape = parts_.codes.shape();
    if (!graph.node(parts_.node).is("DequantizeLinear") || quantizer_.axis < 0 || quantizer_.axis >= std::ssize(shape))
      return;
    if (quantizer_.axis + 2 < std::ssize(shape) || shape[quantizer_.axis] % quantizer_.block_size != 0)
      refuse("blocks", text("needs blocks that evenly divide one of its last two axes, for {}", target.name));
  }

  const Site& site_;
  const SiteParts& parts_;
  const Quantizer& quantizer_;
  bool weight_;  // of a layer; other constants are stored as activations are
  bool weights_only_;
};

}  // namespace

void check_sites(const RuleContext& context) {
  const Reading& reading = context.reading;
  std::vector<const Decision*> layers(reading.parts.size());
  for (std::size_t index = 0; index < reading.steps.size(); ++index) {
    const Decision& decision = reading.plan.decisions[index];
    for (const Trace& input : reading.steps[index].inputs) {
      if (decision.layer && input.site != kNoIndex && input.source == kNone) layers[input.site] = &decision;
    }
  }
  for (std::size_t site = 0; site < layers.size(); ++site) {
    const bool weight = layers[site] != nullptr;
    SiteChecker(context, site, weight, weight && !is_integer(layers[site]->precision)).run();
  }
}

}  // namespace octile
