#include "graph/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::size_t kLongestChain = 24;
constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Binary = std::function<float(float, float)>;

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }
float softplus(float x) { return x > 20 ? x : std::log1p(std::exp(x)); }

/// Empty for an operator that is not known. Unary ones ignore the second argument.
Binary operation_of(const Graph& graph, const Node& node) {
  static const std::map<std::string, Binary, std::less<>> kPlain = {
      {"Add", std::plus<float>()},
      {"Sub", std::minus<float>()},
      {"Mul", std::multiplies<float>()},
      {"Div", std::divides<float>()},
      {"Pow", [](float x, float y) { return std::pow(x, y); }},
      {"Sigmoid", [](float x, float) { return sigmoid(x); }},
      {"Tanh", [](float x, float) { return std::tanh(x); }},
      {"Erf", [](float x, float) { return std::erf(x); }},
      {"Softplus", [](float x, float) { return softplus(x); }},
      {"Mish", [](float x, float) { return x * std::tanh(softplus(x)); }},
      {"HardSwish", [](float x, float) { return x * std::clamp(x / 6 + 0.5F, 0.0F, 1.0F); }},
      {"Gelu", [](float x, float) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2_v<float>)); }},
  };
  if (!node.domain.empty()) return {};
  if (const auto found = kPlain.find(node.op); found != kPlain.end()) return found->second;
  if (const std::optional<Range> bounds = clip_bounds(graph, node)) {
    return [range = *bounds](float x, float) { return std::min(std::max(x, range.low), range.high); };
  }
  if (node.op == "LeakyRelu")
    return [slope = node.get("alpha", 0.01F)](float x, float) { return x < 0 ? slope * x : x; };
  if (node.op == "Elu")
    return [alpha = node.get("alpha", 1.0F)](float x, float) { return x < 0 ? alpha * std::expm1(x) : x; };
  if (node.op == "HardSigmoid") {
    return [alpha = node.get("alpha", 0.2F), beta = node.get("beta", 0.5F)](float x, float) {
      return std::clamp(alpha * x + beta, 0.0F, 1.0F);
    };
  }
  return {};
}

}  // namespace

Chain chain_after(const Graph& graph, ValueId source, const std::function<bool(const Node&)>& allowed) {
  Chain chain{.source = source, .end = source};
  std::vector<NodeId> nodes;
  std::vector<ValueId> values = {source};
  const auto inside = [&](ValueId id) { return std::ranges::find(values, id) != values.end(); };
  const auto ready = [&](const Use& use) {
    const Node& node = graph.node(use.node);
    return node.outputs().size() == 1 && !inside(node.output()) && node.block() == graph.block_of(source) &&
           allowed(node) && std::ranges::all_of(node.inputs(), [&](ValueId id) {
             return id == kNone || inside(id) || graph.value(id).is_constant();
           });
  };
  std::size_t open_reads = 0;
  while (nodes.size() < kLongestChain) {
    const Value& newest = graph.value(values.back());
    if (newest.is_output() || newest.uses().size() > kLongestChain) break;
    open_reads += newest.uses().size();
    NodeId next = kNone;
    for (const ValueId id : values) {
      const auto found = std::ranges::find_if(graph.value(id).uses(), ready);
      if (found != graph.value(id).uses().end()) next = found->node;
    }
    if (next == kNone) break;
    open_reads -= static_cast<std::size_t>(std::ranges::count_if(graph.node(next).inputs(), inside));
    nodes.push_back(next);
    values.push_back(graph.node(next).output());
    if (open_reads == 0) chain = {source, values.back(), nodes};
  }
  return chain;
}

bool is_scalar_function(const Graph& graph, const Node& node) {
  return operation_of(graph, node) && std::ranges::all_of(node.inputs(), [&](ValueId id) {
           return graph.constant(id) == nullptr || graph.constant(id)->size() == 1;
         });
}

std::function<float(float)> function_of(const Graph& graph, const Chain& chain) {
  struct Operand {
    int slot = -1;  // of a computed value
    float constant = 0;
  };
  struct Step {
    Binary operation;
    std::array<Operand, 2> operands;
  };
  std::vector<ValueId> slots = {chain.source};
  std::vector<Step> steps;
  for (const NodeId id : chain.nodes) {
    const Node& node = graph.node(id);
    Step& step = steps.emplace_back(Step{operation_of(graph, node)});
    for (std::size_t i = 0; i < 2; ++i) {
      if (const Tensor* constant = graph.constant(node.input(i))) {
        step.operands[i].constant = to_floats(*constant)[0];
      } else if (node.input(i) != kNone) {
        step.operands[i].slot = static_cast<int>(std::ranges::find(slots, node.input(i)) - slots.begin());
      }
    }
    slots.push_back(node.output());
  }
  return [steps = std::move(steps)](float x) {
    std::array<float, kLongestChain + 1> values = {x};
    const auto read = [&](const Operand& operand) {
      return operand.slot < 0 ? operand.constant : values[operand.slot];
    };
    for (std::size_t i = 0; i < steps.size(); ++i) {
      values[i + 1] = steps[i].operation(read(steps[i].operands[0]), read(steps[i].operands[1]));
    }
    return values[steps.size()];
  };
}

std::optional<Range> clip_bounds(const Graph& graph, const Node& node) {
  if (node.is("Relu")) return Range{0, kInfinity};
  if (!node.is("Clip")) return std::nullopt;
  std::array limits = {-kInfinity, kInfinity};
  for (std::size_t i = 0; i < 2; ++i) {
    if (node.input(i + 1) == kNone) continue;
    const Tensor* limit = graph.constant(node.input(i + 1));
    if (limit == nullptr || limit->size() != 1) return std::nullopt;
    limits[i] = to_floats(*limit)[0];
  }
  return Range{limits[0], limits[1]};
}

}  // namespace octile
