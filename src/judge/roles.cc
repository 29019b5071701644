#include "judge/roles.h"

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "base/text.h"
#include "graph/convert.h"
#include "graph/order.h"

namespace octile {
namespace judging {
namespace {

/// A selection further from the output than this is part of the model's reasoning, as in a mixture of experts.
constexpr int kNearTheOutput = 10;
constexpr int kWholeTail = 200;

bool passes_values_on(const Node* node) {
  return is_any_of(node, {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout",
                          "Resize", "Upsample", "Slice", "Split", "QuantizeLinear", "DequantizeLinear", "ZipMap"});
}

bool is_fixed_value(const Graph& model, ValueId id) {
  while (passes_values_on(model.producer(id))) id = model.producer(id)->input(0);
  return model.constant(id) != nullptr || is_any_of(model.producer(id), {"Constant", "ConstantOfShape"});
}

/// The nearest value behind `start` that `wanted` accepts, with no layer between the two. kNone if there is none.
template <typename Wanted>
ValueId find_behind(const Graph& model, ValueId start, int depth, Wanted wanted) {
  std::deque<std::pair<ValueId, int>> queue = {{start, 0}};
  std::unordered_set<ValueId> seen;
  for (; !queue.empty(); queue.pop_front()) {
    const auto [id, steps] = queue.front();
    const Node* maker = model.producer(id);
    if (maker == nullptr || steps > depth || !seen.insert(id).second) continue;
    if (wanted(*maker, id)) return id;
    if (is_any_of(maker, {"Conv", "ConvTranspose", "Gemm", "MatMul", "Shape", "Size", "LayerNormalization"})) continue;
    for (const ValueId input : maker->inputs()) queue.emplace_back(input, steps + 1);
    for (const BlockId body : maker->bodies()) {
      for (const ValueId output : model.block(body).outputs()) queue.emplace_back(output, steps + 1);
    }
  }
  return kNone;
}

const Node* suppression_behind(const Graph& model, ValueId output) {
  return model.producer(find_behind(model, output, kWholeTail, [](const Node& node, ValueId) {
    return node.op == "NonMaxSuppression" || mentions(node.op, {"nms"});
  }));
}

bool has_selection_behind(const Graph& model, ValueId id) {
  return kNone != find_behind(model, id, kNearTheOutput, [&](const Node& node, ValueId made) {
           return (node.is("TopK") && made == node.output(1)) ||
                  (node.is("NonZero") && !is_fixed_value(model, node.input(0)));
         });
}

/// A lookup in a constant table, such as a codebook, keeps each position's place, and is no selection.
bool is_gathered_by_selection(const Graph& model, ValueId output) {
  return kNone != find_behind(model, output, kNearTheOutput, [&](const Node& node, ValueId) {
           return node.op.starts_with("Gather") && !is_fixed_value(model, node.input(0)) &&
                  has_selection_behind(model, node.input(1));
         });
}

bool holds_labels(const Graph& model, ValueId output, DataType type) {
  const bool whole = type == DataType::int64 || type == DataType::int32 || type == DataType::boolean;
  return whole || is_any_of(origin_of(model, output), {"ArgMax", "ArgMin", "Hardmax", "Greater", "GreaterOrEqual",
                                                       "Less", "LessOrEqual", "Equal"});
}

bool depends_on(const Graph& model, ValueId output, ValueId input) {
  const NodeId maker = model.value(output).producer();
  if (maker == kNone) return output == input;
  const std::vector<bool> behind = reachable(model, std::span(&maker, 1), Direction::backward);
  return std::ranges::any_of(model.value(input).uses(), [&](const Use& use) { return behind[use.node]; });
}

/// A state has the shape of an input other than the first, and mixes that input with the first. A cache is longer than
/// its input along one axis, and is made by joining onto it.
bool feeds_back(const Graph& model, const Sample& sample, ValueId output, const Shape& shape) {
  const std::string& name = model.value(output).name();
  if (mentions(name, {"present", "past_key", "cache"}) && !mentions(name, {"represent"})) return true;
  if (model.inputs().empty()) return false;
  const auto shape_of = [&](ValueId input) {
    const auto found = sample.find(model.value(input).name());
    return found != sample.end() && is_float(found->second.type()) ? found->second.shape() : Shape{-1};
  };
  const ValueId data = model.inputs().front();
  if (shape_of(data) == shape && !mentions(name, {"state"})) return false;
  const Node* maker = origin_of(model, output);
  return std::ranges::any_of(std::span(model.inputs()).subspan(1), [&](ValueId input) {
    if (shape_of(input).size() != shape.size() || shape.size() < 2) return false;
    if (is_any_of(maker, {"Concat"}) && maker->input(0) == input) return true;
    return shape_of(input) == shape && depends_on(model, output, input) && depends_on(model, output, data);
  });
}

Role role_of(const Graph& model, const Sample& sample, ValueId id, const Tensor& output) {
  if (!output.defined()) return Role::unreadable;
  const bool labels = holds_labels(model, id, output.type());
  if (suppression_behind(model, id) != nullptr) return labels ? Role::picks : Role::selected;
  if (labels) return has_selection_behind(model, id) ? Role::picks : Role::label;
  if (is_gathered_by_selection(model, id)) return Role::selected;
  return feeds_back(model, sample, id, output.shape()) ? Role::state : Role::signal;
}

}  // namespace

bool is_any_of(const Node* node, std::initializer_list<std::string_view> ops) {
  return node != nullptr && std::ranges::find(ops, node->op) != ops.end();
}

bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string lower = lower_case(name);
  return std::ranges::any_of(words, [&](std::string_view word) { return lower.find(word) != std::string::npos; });
}

const Node* origin_of(const Graph& model, ValueId value) {
  for (const Node* node = model.producer(value);; node = model.producer(value)) {
    const bool arithmetic = is_any_of(node, {"Add", "Sub", "Mul", "Div"});
    if (passes_values_on(node) || (arithmetic && is_fixed_value(model, node->input(1)))) {
      value = node->input(0);
    } else if (arithmetic && is_fixed_value(model, node->input(0))) {
      value = node->input(1);
    } else {
      return node;
    }
  }
}

std::vector<Role> find_roles(const Graph& model, const Sample& sample, const Outputs& outputs) {
  std::vector<Role> roles;
  for (const ValueId id : model.outputs())
    roles.push_back(roles.size() < outputs.size() ? role_of(model, sample, id, outputs[roles.size()])
                                                  : Role::unreadable);
  // A model that gives nothing but states is judged by them.
  if (std::ranges::all_of(roles, [](Role role) { return role == Role::state || role == Role::unreadable; }))
    std::ranges::replace(roles, Role::state, Role::signal);
  return roles;
}

}  // namespace judging

std::vector<std::string> outputs_before_choices(const Graph& model) {
  std::vector<std::string> names;
  const auto add = [&](ValueId id) {
    if (std::ranges::count(names, model.value(id).name()) == 0) names.push_back(model.value(id).name());
  };
  for (const ValueId output : model.outputs()) {
    const Node* suppression = judging::suppression_behind(model, output);
    const Node* origin = judging::origin_of(model, output);
    if (suppression != nullptr && suppression->is("NonMaxSuppression") && suppression->block() == kMainBlock) {
      add(suppression->input(0));
      add(suppression->input(1));
    } else {
      add(judging::is_any_of(origin, {"ArgMax", "TopK"}) ? origin->input(0) : output);
    }
  }
  return names;
}

}  // namespace octile
