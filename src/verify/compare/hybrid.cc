#include "verify/compare/hybrid.h"

#include <algorithm>

#include "graph/order.h"

namespace octile {
namespace {

constexpr DataType kFloat = DataType::float32;

class HybridWriter {
 public:
  HybridWriter(Hybrid& hybrid, const Graph& quantized, const std::vector<MatchedPiece>& pieces)
      : hybrid_(hybrid), graph_(hybrid.graph), quantized_(quantized) {
    for (std::size_t i = 0; i < pieces.size(); ++i) pieces_by_end_[pieces[i].end] = i;
    graph_.facts.opsets.insert(quantized.facts.opsets.begin(), quantized.facts.opsets.end());
    graph_.facts.ir_version = std::max(graph_.facts.ir_version, quantized.facts.ir_version);
    switches_ = graph_.add_value("switches", DataType::boolean);
    graph_.value(switches_).shape = Dimensions{{.size = std::ssize(pieces)}};
    hybrid.switches = graph_.value(switches_).name();
    std::vector<ValueId> inputs = graph_.inputs();
    inputs.push_back(switches_);
    graph_.set_inputs(kMainBlock, inputs);
  }

  /// Returns the pair.
  ValueId add(const MatchedPiece& piece, std::int64_t index) {
    const ValueId exact = graph_.detach_producer(piece.end, "exact");
    const BlockId on = graph_.add_block();
    const BlockId off = graph_.add_block();
    graph_.block(on).name = "quantized";
    graph_.block(off).name = "exact";
    const Attributes first_axis = {{"axis", std::int64_t{0}}};
    const ValueId pair = graph_.add_op(on, "pair", "Concat", {exact, copy(piece, on)}, kFloat, first_axis);
    Attributes split = first_axis;
    if (graph_.opset() >= 18) split["num_outputs"] = std::int64_t{2};
    const ValueId result = graph_.add_value_like(exact, "result");
    graph_.add_node(on, "halves", "Split", {pair}, {result, graph_.add_value("unread", kFloat)}, std::move(split));
    graph_.set_outputs(on, {result});
    graph_.set_outputs(off, {pass_on(exact, off)});

    const ValueId place = graph_.add_constant("piece", Tensor::scalar(index));
    const ValueId wanted = graph_.add_op(kMainBlock, "wanted", "Gather", {switches_, place}, DataType::boolean);
    graph_.add_node(kMainBlock, "switch", "If", {wanted}, {piece.end},
                    {{"then_branch", Body{on}}, {"else_branch", Body{off}}});
    return pair;
  }

 private:
  ValueId pass_on(ValueId value, BlockId block) {
    const ValueId result = graph_.add_value_like(value, "passed");
    graph_.add_node(block, "pass", "Identity", {value}, {result});
    return result;
  }

  ValueId constant(ValueId id) {
    const auto [found, fresh] = constants_.try_emplace(id, kNone);
    if (fresh) found->second = graph_.add_constant("stored", quantized_.value(id).constant);
    return found->second;
  }

  ValueId copy(const MatchedPiece& piece, BlockId block) {
    std::unordered_map<ValueId, ValueId> copies = {{kNone, kNone}};
    for (const auto& [theirs, ours] : piece.sources) {
      const auto maker = pieces_by_end_.find(ours);
      copies[theirs] = maker == pieces_by_end_.end() ? ours : pass_on(ours, block);
      if (maker != pieces_by_end_.end()) hybrid_.feeds.push_back({copies[theirs], maker->second});
    }
    for (const NodeId id : piece.nodes) {
      const Node& node = quantized_.node(id);
      std::vector<ValueId> inputs, outputs;
      for (const ValueId input : node.inputs())
        inputs.push_back(quantized_.constant(input) != nullptr ? constant(input) : copies.at(input));
      for (const ValueId output : node.outputs()) {
        outputs.push_back(output == kNone ? kNone : graph_.add_value("copied"));
        copies.try_emplace(output, outputs.back());
      }
      graph_.add_node(block, node.name(), node.op, inputs, outputs, node.attributes, node.domain);
    }
    return copies.at(piece.counterpart);
  }

  Hybrid& hybrid_;
  Graph& graph_;
  const Graph& quantized_;
  ValueId switches_ = kNone;
  std::unordered_map<ValueId, std::size_t> pieces_by_end_;
  std::unordered_map<ValueId, ValueId> constants_;
};

}  // namespace

Hybrid make_hybrid(const Graph& floats, const Graph& quantized, const std::vector<MatchedPiece>& pieces,
                   std::size_t most) {
  Hybrid hybrid{.graph = floats};
  HybridWriter writer(hybrid, quantized, pieces);
  for (const MatchedPiece& piece : pieces) {
    const bool can_join = hybrid.pairs.size() < most && !piece.nodes.empty() && floats.value(piece.end).rank() != 0;
    hybrid.pairs.push_back(can_join ? writer.add(piece, std::ssize(hybrid.pairs)) : kNone);
  }
  return hybrid;
}

}  // namespace octile
