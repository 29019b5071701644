// Exporters spell an activation in many ways, often with a scale and a shift after it. A run of scalar functions is
// recognised by its values, so the spelling does not matter.

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

using Function = std::function<float(float)>;

constexpr float kSixth = 1.0F / 6;

float hard_sigmoid(float x) { return std::clamp((x * kSixth) + 0.5F, 0.0F, 1.0F); }
float logistic(float x) { return 1 / (1 + std::exp(-x)); }
float scaled_erf(float x) { return std::erf(x / std::numbers::sqrt2_v<float>); }
float normal_cdf(float x) { return (1 + scaled_erf(x)) / 2; }
float tanh_cdf(float x) {
  constexpr float kRootOfTwoOverPi = std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>,
                  kCubic = 0.044715F;
  return (1 + std::tanh(kRootOfTwoOverPi * (x + (kCubic * x * x * x)))) / 2;
}

/// An activation that is a gate, or the input times a gate.
struct Form {
  const char* gate_op;
  float (*gate)(float);
  bool times_input;

  float operator()(float x) const { return times_input ? x * gate(x) : gate(x); }
};
constexpr auto kForms = std::to_array<Form>(
    {{"HardSigmoid", hard_sigmoid, true}, {"HardSigmoid", hard_sigmoid, false}, {"Sigmoid", logistic, true}});
constexpr const Form& kHardSwish = kForms[0];
constexpr Form kGelu = {"Erf", normal_cdf, true}, kTanhGelu = {"Tanh", tanh_cdf, true};

struct Line {
  float scale = 1, shift = 0;
};

/// The line through which the form gives the function everywhere, but for rounding.
std::optional<Line> fit(const Function& function, const Form& form) {
  constexpr float kFar = 8, kRounding = 4e-6F, kLeastScale = 1e-4F;
  Line line{(function(kFar) - function(-kFar)) / (form(kFar) - form(-kFar))};
  line.shift = function(0) - (line.scale * form(0));
  if (!(std::abs(line.scale) > kLeastScale * std::max(1.0F, std::abs(line.shift)))) return std::nullopt;
  if (std::abs(line.scale - 1) < kRounding) line.scale = 1;
  if (std::abs(line.shift) < kRounding * std::abs(line.scale)) line.shift = 0;
  const auto agrees = [&](float x) {
    const float size = std::abs(line.scale) * (1 + std::abs(form(x))) + std::abs(line.shift);
    return std::abs(function(x) - ((line.scale * form(x)) + line.shift)) <= 4 * kRounding * size;
  };
  for (int step = -48; step <= 48; ++step) {
    if (!agrees(static_cast<float>(step) * 0.27F)) return std::nullopt;
  }
  return std::ranges::all_of(std::array{-1e9F, -80.0F, 80.0F, 1e9F}, agrees) ? std::optional(line) : std::nullopt;
}

/// The runs after the value that end in one value, longest first.
std::vector<Chain> runs_after(const Rewriting& model, ValueId source) {
  std::vector<Chain> runs;
  if (model.graph.value(source).type != DataType::float32) return runs;
  for (Chain run = model.functions_after(source); !run.nodes.empty();) {
    runs.push_back(run);
    const std::span<const NodeId> shorter(run.nodes.data(), run.nodes.size() - 1);
    run = chain_after(model.graph, source, [&](const Node& node) {
      return std::ranges::count(shorter, model.graph.value(node.output()).producer()) > 0;
    });
  }
  return runs;
}

/// The run after the value that computes just this form.
std::optional<Chain> run_of(const Rewriting& model, ValueId source, const Form& form) {
  for (const Chain& run : runs_after(model, source)) {
    const std::optional<Line> line = fit(function_of(model.graph, run), form);
    if (line && line->scale == 1 && line->shift == 0) return run;
  }
  return std::nullopt;
}

ValueId add_scalar(Rewriting& model, const std::string& name, float number) {
  return model.graph.add_constant(name, Tensor::scalar(number));
}

void respell(Rewriting& model, const Chain& run, const Form& form, Line line) {
  const std::string name = model.graph.node(run.nodes.back()).name(), end = model.graph.value(run.end).name();
  const std::vector<std::string> origins = model.remove(run.nodes);
  const bool plain = line.scale == 1 && line.shift == 0;
  ValueId last =
      plain ? run.end : model.value_of_line(end + "_plain", run.end, 1 / line.scale, -line.shift / line.scale);
  const ValueId gate = form.times_input ? model.value_of_function(end + "_gate", run.source, form.gate) : last;
  const Attributes slope = form.gate == hard_sigmoid ? Attributes{{"alpha", kSixth}} : Attributes();
  model.add(form.times_input ? name + "/" + form.gate_op : name, form.gate_op, {run.source}, gate, origins, slope);
  if (form.times_input) model.add(name, "Mul", {run.source, gate}, last, origins);
  if (line.scale != 1) {
    const ValueId scaled = line.shift == 0 ? run.end : model.value_of_line(end + "_scaled", run.end, 1, -line.shift);
    model.add(name + "/Mul", "Mul", {last, add_scalar(model, name + "_scale", line.scale)}, scaled, origins);
    last = scaled;
  }
  if (line.shift != 0)
    model.add(name + "/Add", "Add", {last, add_scalar(model, name + "_shift", line.shift)}, run.end, origins);
}

bool simplify_after(Rewriting& model, ValueId source) {
  for (const Chain& run : runs_after(model, source)) {
    const Function function = function_of(model.graph, run);
    for (const Form& form : kForms) {
      const std::optional<Line> line = fit(function, form);
      if (!line) continue;
      const std::size_t nodes = (form.times_input ? 2U : 1U) + (line->scale != 1 ? 1 : 0) + (line->shift != 0 ? 1 : 0);
      if (nodes >= run.nodes.size()) return false;
      respell(model, run, form, *line);
      return true;
    }
  }
  return false;
}

/// Runtimes fuse a GELU that divides by the root of 2, and multiplies by 1 + erf before it halves.
bool is_fused_gelu(const Graph& graph, const Chain& run) {
  const auto erf = std::ranges::find_if(run.nodes, [&](NodeId id) { return graph.node(id).is("Erf"); });
  if (erf == run.nodes.end()) return true;
  const Node* before = graph.producer(graph.node(*erf).input(0));
  const NodeId sum = graph.sole_reader(graph.node(*erf).output());
  const NodeId product = sum != kNone ? graph.sole_reader(graph.node(sum).output()) : kNone;
  const auto is_constant = [&](ValueId id) { return graph.constant(id) != nullptr; };
  return before->is("Div") && product != kNone && std::ranges::none_of(graph.node(product).inputs(), is_constant);
}

bool respell_gelu(Rewriting& model, ValueId source) {
  const std::optional<Chain> run = run_of(model, source, kGelu);
  if (!run || is_fused_gelu(model.graph, *run)) return false;
  const std::string name = model.graph.node(run->nodes.back()).name(), end = model.graph.value(run->end).name();
  const std::vector<std::string> origins = model.remove(run->nodes);
  constexpr float kRoot = std::numbers::sqrt2_v<float>;
  const ValueId scaled = model.value_of_line(end + "_scaled", source, 1 / kRoot, 0);
  const ValueId erf = model.value_of_function(end + "_erf", source, scaled_erf);
  const ValueId gate = model.value_of_line(end + "_gate", erf, 1, 1);
  const ValueId product = model.value_of_line(end + "_product", run->end, 2, 0);
  model.add(name + "/Div", "Div", {source, add_scalar(model, name + "_root", kRoot)}, scaled, origins);
  model.add(name + "/Erf", "Erf", {scaled}, erf, origins);
  model.add(name + "/Add", "Add", {erf, add_scalar(model, name + "_one", 1)}, gate, origins);
  model.add(name + "/Mul", "Mul", {source, gate}, product, origins);
  model.add(name, "Mul", {product, add_scalar(model, name + "_half", 0.5F)}, run->end, origins);
  return true;
}

/// Before opset 14 there is no HardSwish, and runtimes look for x * Clip(x + 3, 0, 6) / 6.
void spell_hard_swish(Rewriting& model, const Chain& run) {
  constexpr std::int64_t kOpsetOfHardSwish = 14;
  const std::string name = model.graph.node(run.nodes.back()).name(), end = model.graph.value(run.end).name();
  const std::vector<std::string> origins = model.remove(run.nodes);
  if (model.graph.opset() >= kOpsetOfHardSwish) {
    model.add(name, "HardSwish", {run.source}, run.end, origins);
    return;
  }
  const ValueId raised = model.value_of_line(end + "_raised", run.source, 1, 3);
  const ValueId gate = model.value_of_function(end + "_gate", run.source, [](float x) { return 6 * hard_sigmoid(x); });
  const ValueId product = model.value_of_line(end + "_product", run.end, 6, 0);
  const ValueId six = add_scalar(model, name + "_six", 6);
  model.add(name + "/Add", "Add", {run.source, add_scalar(model, name + "_three", 3)}, raised, origins);
  model.add(name + "/Clip", "Clip", {raised, add_scalar(model, name + "_zero", 0), six}, gate, origins);
  model.add(name + "/Mul", "Mul", {run.source, gate}, product, origins);
  model.add(name, "Div", {product, six}, run.end, origins);
}

/// Calls `change` with each computed value, and says whether any call changed something.
bool for_each_result(Rewriting& model, const std::function<bool(ValueId)>& change) {
  bool changed = false;
  for (const NodeId id : model.candidates()) changed |= model.may_change(id) && change(model.graph.node(id).output());
  return changed;
}

}  // namespace

bool simplify_activations(Rewriting& model) {
  return for_each_result(model,
                         [&](ValueId source) { return simplify_after(model, source) || respell_gelu(model, source); });
}

bool use_gelu(Rewriting& model) {
  constexpr std::int64_t kOpsetOfGelu = 20;
  return model.graph.opset() >= kOpsetOfGelu && for_each_result(model, [&](ValueId source) {
           const std::optional<Chain> exact = run_of(model, source, kGelu);
           const std::optional<Chain> run = exact ? exact : run_of(model, source, kTanhGelu);
           if (!run || run->nodes.size() == 1) return false;
           const std::string name = model.graph.node(run->nodes.back()).name();
           model.add(name, "Gelu", {source}, run->end, model.remove(run->nodes),
                     exact ? Attributes() : Attributes{{"approximate", std::string("tanh")}});
           return true;
         });
}

bool use_hard_swish(Rewriting& model) {
  return for_each_result(model, [&](ValueId source) {
    const std::optional<Chain> run = run_of(model, source, kHardSwish);
    if (!run || !model.graph.node(run->nodes.front()).is("HardSigmoid")) return false;
    spell_hard_swish(model, *run);
    return true;
  });
}

}  // namespace octile::rewrites
