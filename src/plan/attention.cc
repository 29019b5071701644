#include "plan/attention.h"

#include <algorithm>

namespace octile {
namespace {

struct Attention {
  NodeId scores = kNone, mix = kNone;  // the products of queries and keys, and of weights and values
  bool masked = false;
};

/// The product that the value is made of by scaling and masking alone. kNone if there is none.
NodeId product_behind(const Graph& graph, ValueId value, int steps, bool& masked) {
  const Node* maker = graph.producer(value);
  if (maker == nullptr || steps == 0 || graph.sole_reader(value) == kNone) return kNone;
  if (maker->is("MatMul")) return graph.value(value).producer();
  const bool masks = maker->is("Add") || maker->is("Where");
  if (!masks && !maker->is("Mul") && !maker->is("Div")) return kNone;
  for (const ValueId input : maker->inputs()) {
    const NodeId found = product_behind(graph, input, steps - 1, masked);
    if (found == kNone) continue;
    masked = masked || masks;
    return found;
  }
  return kNone;
}

std::optional<Attention> attention_around(const Graph& graph, const Node& softmax) {
  constexpr int kMostSteps = 4;
  Attention found{.mix = graph.sole_reader(softmax.output())};
  found.scores = product_behind(graph, softmax.input(0), kMostSteps, found.masked);
  if (found.scores == kNone || found.mix == kNone) return std::nullopt;
  const Node& mix = graph.node(found.mix);
  return mix.is("MatMul") && mix.input(0) == softmax.output() ? std::optional(found) : std::nullopt;
}

/// Negative where it is open.
std::int64_t size_from_end(const Graph& graph, ValueId id, std::size_t place) {
  const std::optional<Dimensions>& shape = graph.value(id).shape;
  return shape && shape->size() >= place ? (*shape)[shape->size() - place].size : -1;
}

bool fits_kernel(const Graph& graph, const Attention& attention, const AttentionRule& rule) {
  const Node &scores = graph.node(attention.scores), &mix = graph.node(attention.mix);
  const std::int64_t head = std::max({size_from_end(graph, scores.input(0), 1),
                                      size_from_end(graph, scores.input(1), 2), size_from_end(graph, mix.input(1), 1)});
  const std::int64_t tokens =
      std::max(size_from_end(graph, scores.output(), 1), size_from_end(graph, scores.output(), 2));
  return std::ranges::count(rule.head_sizes, head) > 0 && (rule.longest == 0 || tokens <= rule.longest) &&
         (rule.masks || !attention.masked);
}

}  // namespace

void quantize_fused_attention(const Graph& graph, const AttentionRule& rule, std::span<const NodeId> order,
                              Choices& choices) {
  const auto is_spared = [&](NodeId id) { return choices[id] && choices[id]->cause == Cause::structure; };
  for (const NodeId id : order) {
    const std::optional<Attention> found =
        graph.node(id).is("Softmax") ? attention_around(graph, graph.node(id)) : std::nullopt;
    if (!found || !fits_kernel(graph, *found, rule) || !is_spared(found->scores) || !is_spared(found->mix)) continue;
    for (const auto& [own, other] : {std::pair(found->scores, found->mix), std::pair(found->mix, found->scores)}) {
      choices[own] = Choice{.precision = Precision::int8,
                            .cause = Cause::quantized,
                            .reason = "part of an attention that runs as one kernel",
                            .partner = other};
    }
  }
}

}  // namespace octile
