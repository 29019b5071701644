// Tokenizers number the commonest tokens first, so the first rows of a head, and of the table that is tied to it, do
// most of the work. As a weight of their own, they can have 8 bits for little size.
//
//   x H             ->  Concat(x H0, x H1)
//   Gather(T, ids)  ->  Where(ids < n, Gather(T0, Min(ids, n - 1)), Gather(T1, ids - n))

#include <algorithm>
#include <array>

#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "graph/spill.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

constexpr std::size_t kLeastVocabulary = 8192;
// In English text, this part of a vocabulary gives about three quarters of the tokens.
constexpr std::int64_t kCommonPart = 12, kRowMultiple = 64;

Tensor some_rows(const WeightMatrix& matrix, std::int64_t first, std::int64_t count) {
  if (!matrix.transposed) return matrix.stored.rows(first, count);
  return spilled_rows({matrix.stored.shape()[0], count}, [&](std::int64_t top, std::int64_t height) {
    std::vector<float> values;
    for (std::int64_t row = top; row < top + height; ++row) {
      const Tensor whole = matrix.stored.rows(row, 1).reshaped({matrix.stored.shape()[1]});
      std::ranges::copy(to_floats(whole.rows(first, count)), std::back_inserter(values));
    }
    return values;
  });
}

/// The constants of the common rows and of the rest.
std::array<ValueId, 2> split_weight(Graph& graph, Use use, std::int64_t common) {
  const WeightMatrix matrix = *weight_matrix(graph, use);
  const std::string name = graph.value(graph.node(use.node).input(use.input)).name();
  return {
      graph.add_constant(name + "_common", some_rows(matrix, 0, common)),
      graph.add_constant(name + "_rare", some_rows(matrix, common, static_cast<std::int64_t>(matrix.rows()) - common))};
}

ValueId add_op(Rewriting& model, const std::vector<std::string>& origins, const std::string& suffix, const char* op,
               const std::vector<ValueId>& inputs, DataType type = DataType::float32, Attributes attributes = {}) {
  const ValueId output = model.graph.add_value(origins[0] + suffix + "_output", type);
  model.add(origins[0] + suffix, op, inputs, output, origins, std::move(attributes));
  return output;
}

void split_head(Rewriting& model, NodeId id, const std::array<ValueId, 2>& weights) {
  const Node head = model.graph.node(id);
  const std::vector<std::string> origins = model.remove(std::array{id});
  const auto part = [&](const char* suffix, ValueId weight) {
    return add_op(model, origins, suffix, head.op.c_str(), {head.input(0), weight}, DataType::float32, head.attributes);
  };
  const ValueId common = part("_common", weights[0]), rare = part("", weights[1]);
  model.add(origins[0] + "/Concat", "Concat", {common, rare}, head.output(), origins, {{"axis", std::int64_t{-1}}});
}

void split_lookup(Rewriting& model, NodeId id, const std::array<ValueId, 2>& tables, std::int64_t common) {
  Graph& graph = model.graph;
  const ValueId ids = graph.node(id).input(1), rows = graph.node(id).output();
  const DataType type = graph.value(ids).type;
  const std::vector<std::string> origins = model.remove(std::array{id});
  const auto with = [&](const char* op, std::int64_t number, DataType result) {
    const ValueId operand = graph.add_constant(origins[0] + "_bound", converted(Tensor::scalar(number), type));
    return add_op(model, origins, std::string("/") + op, op, {ids, operand}, result);
  };
  const ValueId first = add_op(model, origins, "_common", "Gather", {tables[0], with("Min", common - 1, type)});
  // A common token's index is negative here, and so counts from the table's end.
  const ValueId second = add_op(model, origins, "", "Gather", {tables[1], with("Sub", common, type)});
  const ValueId is_common = add_op(
      model, origins, "/Unsqueeze", "Unsqueeze",
      {with("Less", common, DataType::boolean), model.add_integers(origins[0] + "_axis", {-1})}, DataType::boolean);
  model.add(origins[0] + "/Where", "Where", {is_common, first, second}, rows, origins);
}

bool is_only_reader(const Graph& graph, NodeId reader, int input, NodeId other) {
  return std::ranges::all_of(graph.value(graph.node(reader).input(input)).uses(),
                             [&](Use use) { return use.node == reader || use.node == other; });
}

}  // namespace

bool split_vocabulary(Rewriting& model) {
  Graph& graph = model.graph;
  const std::vector<NodeId> nodes = model.candidates();
  const auto lookup = std::ranges::find_if(nodes, [&](NodeId id) {
    const std::optional<WeightMatrix> table = weight_matrix(graph, {id, 0});
    return table && table->rows() >= kLeastVocabulary &&
           graph.value(graph.node(id).input(1)).type != DataType::undefined;
  });
  if (lookup == nodes.end()) return false;
  const WeightMatrix table = *weight_matrix(graph, {*lookup, 0});
  const auto head = std::ranges::find_if(nodes, [&](NodeId id) {
    const std::optional<WeightMatrix> weight = weight_matrix(graph, {id, 1});
    return weight && weight->rows() == table.rows() && graph.node(id).input(2) == kNone;
  });
  // Any other reader would need the weight whole, and the file would hold it twice.
  if (head == nodes.end() || !is_only_reader(graph, *head, 1, *lookup) || !is_only_reader(graph, *lookup, 0, *head))
    return false;
  const std::int64_t common = static_cast<std::int64_t>(table.rows()) / kCommonPart / kRowMultiple * kRowMultiple;
  const bool tied = have_same_rows(table, *weight_matrix(graph, {*head, 1}));
  split_head(model, *head, split_weight(graph, {*head, 1}, common));
  if (tied) split_lookup(model, *lookup, split_weight(graph, {*lookup, 0}, common), common);
  return true;
}

}  // namespace octile::rewrites
