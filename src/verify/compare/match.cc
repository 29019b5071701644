#include "verify/compare/match.h"

#include <algorithm>
#include <set>
#include <unordered_set>

#include "graph/convert.h"
#include "graph/elementwise.h"
#include "graph/layers.h"
#include "graph/operators.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr std::size_t kMostFollowers = 32;
constexpr std::size_t kMostCopiedNodes = 256;
constexpr std::size_t kMostCandidates = 64;

bool shapes_may_agree(const Value& a, const Value& b) {
  if (!a.shape || !b.shape) return true;
  return std::ranges::equal(*a.shape, *b.shape, [](const Dimension& x, const Dimension& y) {
    return !x.known() || !y.known() || x.size == y.size;
  });
}

bool is_quantizer_half(const Node& node) { return node.op == "QuantizeLinear" || node.op == "DequantizeLinear"; }

/// Each node's place in the order, by id; -1 outside the main graph.
std::vector<int> places_in(const Graph& graph, const std::vector<NodeId>& order) {
  std::vector<int> places(graph.node_limit(), -1);
  for (std::size_t i = 0; i < order.size(); ++i) places[order[i]] = static_cast<int>(i);
  return places;
}

class Matcher {
 public:
  Matcher(const Graph& floats, const Graph& quantized)
      : floats_(floats),
        quantized_(quantized),
        order_(block_orders(floats)[kMainBlock]),
        places_(places_in(floats, order_)),
        quantized_places_(places_in(quantized, block_orders(quantized)[kMainBlock])),
        twins_(floats.value_limit(), kNone),
        taken_(floats.node_limit()) {}

  Matching run() {
    match_by_name();
    for (const NodeId id : order_) match_by_place(floats_.node(id));
    for (const NodeId id : order_) note_dropped_clip(floats_.node(id));
    for (const NodeId id : order_) {
      if (!taken_[id]) start_piece(id);
    }
    std::ranges::stable_sort(matching_.pieces, {}, [&](const MatchedPiece& piece) { return place_of(piece.end); });
    for (const MatchedPiece& piece : matching_.pieces) {
      cuts_[twins_[piece.end]] = piece.end;
      for (const ValueId value : dequantized(twins_[piece.end])) cuts_after_quantizers_[value] = piece.end;
    }
    for (MatchedPiece& piece : matching_.pieces) collect_nodes(piece);
    return std::move(matching_);
  }

 private:
  int place_of(ValueId id) const {
    return floats_.producer(id) == nullptr ? -1 : places_[floats_.value(id).producer()];
  }
  bool is_activation(ValueId id) const {
    return id != kNone && !floats_.value(id).is_constant() && floats_.value(id).type == DataType::float32;
  }

  void match_by_name() {
    const auto match = [&](ValueId id) {
      const ValueId twin = id == kNone ? kNone : quantized_.find_value(floats_.value(id).name());
      if (twin == kNone || quantized_.value(twin).is_constant() || quantized_.block_of(twin) != kMainBlock) return;
      // A rewritten graph keeps the names of tensors that it no longer computes.
      if (quantized_.producer(twin) == nullptr && !quantized_.value(twin).is_input()) return;
      const Value& ours = floats_.value(id);
      const Value& theirs = quantized_.value(twin);
      // Inference knows nothing about what follows a runtime's own operator.
      if ((theirs.type != ours.type && theirs.type != DataType::undefined) || !shapes_may_agree(ours, theirs)) return;
      twins_[id] = twin;
      claimed_.insert(twin);
      const bool exact = ours.type != DataType::undefined && !is_float(ours.type);
      if (exact || ours.is_input()) cuts_[twin] = id;
    };
    std::ranges::for_each(floats_.inputs(), match);
    for (const NodeId id : order_) std::ranges::for_each(floats_.node(id).outputs(), match);
  }

  /// The nodes that read a value of the quantized model, looking through quantizers, in order.
  std::vector<NodeId> readers_past_quantizers(ValueId start) const {
    std::vector<NodeId> readers;
    std::vector<ValueId> values = {start};
    for (std::size_t i = 0; i < std::min(values.size(), kMostCandidates); ++i) {
      for (const Use use : quantized_.value(values[i]).uses()) {
        const Node& node = quantized_.node(use.node);
        if (readers.size() == kMostCandidates || node.block() != kMainBlock || node.output() == kNone) continue;
        if (is_quantizer_half(node) || node.is("Identity")) {
          values.push_back(node.output());
        } else {
          readers.push_back(use.node);
        }
      }
    }
    std::ranges::sort(readers, {}, [&](NodeId id) { return quantized_places_[id]; });
    return readers;
  }

  void match_by_place(const Node& node) {
    const ValueId output = node.output();
    if (!is_activation(output) || twins_[output] != kNone) return;
    const auto input =
        std::ranges::find_if(node.inputs(), [&](ValueId id) { return is_activation(id) && twins_[id] != kNone; });
    if (input == node.inputs().end()) return;
    const ValueId from = twins_[*input];
    for (const NodeId id : readers_past_quantizers(from)) {
      const ValueId twin = quantized_.node(id).output();
      if (quantized_.node(id).op != node.op || claimed_.contains(twin) ||
          !shapes_may_agree(floats_.value(output), quantized_.value(twin)))
        continue;
      claimed_.insert(twins_[output] = past_folded_nodes(node, twin));
      return;
    }
    if (clip_bounds(floats_, node) && floats_.sole_reader(*input) != kNone && !dequantized(from).empty())
      twins_[output] = from;
  }

  /// The float model has a batch norm folded into its layer, and the other may not.
  ValueId past_folded_nodes(const Node& node, ValueId twin) const {
    const NodeId next = quantized_.sole_reader(twin);
    const bool folded = !node.origins.empty() && next != kNone && quantized_.node(next).is("BatchNormalization");
    return folded ? quantized_.node(next).output() : twin;
  }

  void note_dropped_clip(const Node& node) {
    const std::optional<Range> bounds = clip_bounds(floats_, node);
    if (bounds && twins_[node.output()] != kNone) matching_.dropped_clips[twins_[node.output()]] = *bounds;
  }

  /// What the quantizers after a value make of it. Nothing if some node reads it unquantized.
  std::vector<ValueId> dequantized(ValueId id) const {
    std::vector<ValueId> results;
    for (const Use use : quantized_.value(id).uses()) {
      const Node& node = quantized_.node(use.node);
      if (reads_only_shape(node)) continue;
      if (node.op != "QuantizeLinear" || node.block() != kMainBlock) return {};
      for (const Use next : quantized_.value(node.output()).uses()) {
        const Node& reader = quantized_.node(next.node);
        if (reader.op == "DequantizeLinear" && reader.block() == kMainBlock) results.push_back(reader.output());
      }
    }
    return results;
  }

  bool can_follow(NodeId id, const std::unordered_set<ValueId>& inside) const {
    const Node& node = floats_.node(id);
    if (taken_[id] || places_[id] < 0 || counts_as_layer(floats_, node) || !node.bodies().empty()) return false;
    if (node.outputs().size() != 1 || !is_activation(node.output())) return false;
    return std::ranges::all_of(node.inputs(), [&](ValueId in) { return !is_activation(in) || inside.contains(in); });
  }

  /// Follows the head for as long as nothing else comes in, and ends at the last matched tensor that all others read.
  void start_piece(NodeId head) {
    if (!is_activation(floats_.node(head).output())) return;
    std::vector<NodeId> members = {head};
    std::unordered_set<ValueId> inside;
    std::set<std::pair<int, NodeId>> waiting;
    std::size_t length = 0;
    while (true) {
      const ValueId value = floats_.node(members.back()).output();
      inside.insert(value);
      if (waiting.empty() && twins_[value] != kNone) length = members.size();
      if (floats_.value(value).is_output() || members.size() > kMostFollowers) break;
      for (const Use use : floats_.value(value).uses()) {
        if (!reads_only_shape(floats_.node(use.node))) waiting.emplace(places_[use.node], use.node);
      }
      if (waiting.empty() || !can_follow(waiting.begin()->second, inside)) break;
      members.push_back(waiting.extract(waiting.begin()).value().second);
    }
    if (length == 0) {
      if (counts_as_layer(floats_, floats_.node(head))) ++matching_.unmatched_layers;
      return;
    }
    for (std::size_t i = 0; i < length; ++i) taken_[members[i]] = true;
    const ValueId end = floats_.node(members[length - 1]).output();
    const std::vector<ValueId> after = dequantized(twins_[end]);
    matching_.pieces.push_back({.head = head, .end = end, .counterpart = after.empty() ? twins_[end] : after.front()});
  }

  /// A layer answers for the quantizers on both of its sides. Other nodes would only repeat their input's error.
  ValueId source_at(const MatchedPiece& piece, ValueId id) const {
    if (const auto cut = cuts_.find(id); cut != cuts_.end() && cut->second != piece.end) return cut->second;
    if (counts_as_layer(floats_, floats_.node(piece.head))) return kNone;
    const auto cut = cuts_after_quantizers_.find(id);
    return cut != cuts_after_quantizers_.end() && cut->second != piece.end ? cut->second : kNone;
  }

  void collect_nodes(MatchedPiece& piece) const {
    std::set<std::pair<int, NodeId>> nodes;
    std::vector<ValueId> open = {piece.counterpart};
    while (!open.empty()) {
      const ValueId id = open.back();
      open.pop_back();
      if (id == kNone || quantized_.value(id).is_constant()) continue;
      if (const ValueId source = source_at(piece, id); source != kNone) {
        if (place_of(source) >= place_of(piece.end)) return;
        piece.sources[id] = source;
        continue;
      }
      const Node* node = quantized_.producer(id);
      if (node == nullptr || !node->bodies().empty() || nodes.size() == kMostCopiedNodes) return;
      const NodeId maker = quantized_.value(id).producer();
      if (nodes.emplace(quantized_places_[maker], maker).second)
        open.insert(open.end(), node->inputs().begin(), node->inputs().end());
    }
    for (const auto& [place, id] : nodes) piece.nodes.push_back(id);
  }

  const Graph& floats_;
  const Graph& quantized_;
  std::vector<NodeId> order_;
  std::vector<int> places_, quantized_places_;
  std::vector<ValueId> twins_;  // by the float model's value
  std::vector<bool> taken_;     // by the float model's node: it is in a piece
  std::unordered_set<ValueId> claimed_;
  std::unordered_map<ValueId, ValueId> cuts_, cuts_after_quantizers_;  // to the float model's values
  Matching matching_;
};

}  // namespace

Matching match_models(const Graph& floats, const Graph& quantized) { return Matcher(floats, quantized).run(); }

}  // namespace octile
