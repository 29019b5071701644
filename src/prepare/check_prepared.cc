#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "base/fail.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "prepare/edits.h"
#include "prepare/prepare.h"

namespace octile {
namespace {

/// On the root mean square of the differences.
struct Tolerance {
  double relative, absolute;
  bool may_have_overflowed;  // the original
};
constexpr Tolerance kFloat32 = {1e-3, 1e-5, false}, kHalf = {5e-2, 2e-3, true};

/// As a share of what is tolerated.
double difference(const Tensor& expected, const Tensor& actual, const Tolerance& tolerance) {
  constexpr double kUnlike = std::numeric_limits<double>::infinity();
  if (expected.defined() != actual.defined() || expected.shape() != actual.shape()) return kUnlike;
  if (!expected.defined() || expected.size() == 0 || std::ranges::equal(expected.bytes(), actual.bytes())) return 0;
  const std::vector<float> a = to_floats(expected), b = to_floats(actual);
  double signal = 0, noise = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (std::isfinite(a[i]) && std::isfinite(b[i])) {
      const double gap = static_cast<double>(a[i]) - b[i];
      signal += static_cast<double>(a[i]) * a[i];
      noise += gap * gap;
    } else if (std::isfinite(a[i]) || (std::isfinite(b[i]) && !tolerance.may_have_overflowed)) {
      return kUnlike;
    }
  }
  const auto count = static_cast<double>(a.size());
  return std::sqrt(noise / count) / (tolerance.relative * std::sqrt(signal / count) + tolerance.absolute);
}

/// Operators whose result can jump when an input changes in its last bit.
bool makes_a_choice(const Graph& graph, const Node& node) {
  constexpr auto kChoosers =
      std::to_array<std::string_view>({"ArgMax", "ArgMin", "DynamicQuantizeLinear", "Greater", "GreaterOrEqual", "Less",
                                       "LessOrEqual", "NonMaxSuppression", "QuantizeLinear", "Round", "TopK"});
  return std::ranges::find(kChoosers, node.op) != kChoosers.end() && node.input(0) != kNone &&
         is_float(graph.value(node.input(0)).type);
}

/// By node: whether it is one that `picks` accepts, or depends on one.
std::vector<bool> downstream_of(const Graph& graph, bool (*picks)(const Graph&, const Node&)) {
  std::vector<NodeId> starts = live_nodes(graph);
  std::erase_if(starts, [&](NodeId id) { return !picks(graph, graph.node(id)); });
  return reachable(graph, starts, Direction::forward);
}

bool is_marked(const Graph& graph, const std::vector<bool>& nodes, ValueId id) {
  return graph.value(id).producer() != kNone && nodes[graph.value(id).producer()];
}

/// The float values that enter the part of the model that depends on a choice, where both models have them.
std::vector<std::string> grounds_of_choices(const Graph& original, const Graph& graph,
                                            const std::vector<bool>& chosen) {
  std::vector<std::string> names;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const Value& value = graph.value(id);
    if (value.producer() == kNone || chosen[value.producer()] || graph.block_of(id) != kMainBlock) continue;
    if (!is_float(value.type) || original.find_value(value.name()) == kNone) continue;
    if (std::ranges::any_of(value.uses(), [&](const Use& use) { return chosen[use.node]; }))
      names.push_back(value.name());
  }
  return names;
}

std::vector<Tensor> values_of(Graph graph, const std::vector<std::string>& names, const Sample& sample,
                              const SessionSettings& settings) {
  std::vector<ValueId> outputs;
  for (const std::string& name : names) {
    const ValueId id = graph.find_value(name);
    const Attributes to_float = {{"to", static_cast<std::int64_t>(DataType::float32)}};
    outputs.push_back(graph.add_op(kMainBlock, name + "/Cast", "Cast", {id}, DataType::float32, to_float));
  }
  graph.set_outputs(kMainBlock, std::move(outputs));
  remove_unused(graph);
  return Session(graph, settings).run(sample);
}

/// Whether the models agree up to their choices, but for rounding that could have tipped one.
bool rounding_explains(const Graph& original, const Prepared& prepared, const std::vector<bool>& chosen,
                       const Sample& sample, const SessionSettings& settings) {
  const std::vector<std::string> names = grounds_of_choices(original, prepared.graph, chosen);
  if (names.empty()) return false;
  const std::vector<Tensor> expected = values_of(original, names, sample, settings);
  const std::vector<Tensor> actual = values_of(prepared.graph, names, sample, settings);
  double worst = 0;
  for (std::size_t i = 0; i < names.size(); ++i) {
    worst = std::max(worst, difference(expected[i], actual[i], prepared.widened ? kHalf : kFloat32));
  }
  return worst > 0 && worst <= 1;
}

/// Nothing if the runtime lacks the 16-bit kernels to run it, which leaves nothing to compare with.
std::optional<std::vector<Tensor>> run_original(const Graph& original, bool widened, const Sample& sample,
                                                const SessionSettings& settings) {
  try {
    return Session(original, settings).run(sample);
  } catch (const Error& error) {
    if (!widened || error.kind() != ErrorKind::input) throw;
    return std::nullopt;
  }
}

}  // namespace

void check_prepared(const Graph& original, const Prepared& prepared, const Sample& sample, SessionSettings settings) {
  const Graph& graph = prepared.graph;
  // The runtime would otherwise round the inputs of a layer whose weights came in 8 bits.
  settings.literal = true;
  settings.brief = true;
  settings.huge_pages = true;
  const std::optional<std::vector<Tensor>> expected = run_original(original, prepared.widened, sample, settings);
  const std::vector<Tensor> actual = Session(graph, settings).run(sample);
  if (!expected) return;
  const std::vector<bool> random = downstream_of(graph, is_random);
  const std::vector<bool> chosen = downstream_of(graph, makes_a_choice);
  std::optional<bool> tipped;
  for (std::size_t i = 0; i < actual.size(); ++i) {
    const ValueId output = graph.outputs()[i];
    if (is_marked(graph, random, output)) continue;
    if (difference((*expected)[i], actual[i], prepared.widened ? kHalf : kFloat32) <= 1) continue;
    if (is_marked(graph, chosen, output)) {
      if (!tipped) tipped = rounding_explains(original, prepared, chosen, sample, settings);
      if (*tipped) continue;
    }
    fail_internal(
        "preparing '{}' changed its output '{}' by more than rounding, so octile stops. Please report this. Exporting "
        "the model in float32, with opset {} and its constants folded, may avoid it{}",
        graph.facts.label, graph.value(output).name(), graph.opset(),
        find_metadata(graph, kRewritesKey) != nullptr ? ", and so may --rewrites none" : "");
  }
}

}  // namespace octile
