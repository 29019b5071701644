// Integer kernels exist only for a product whose weight is a matrix on the right. Exporters also write a layer as an
// Einsum, with its weight on the left, or with axes of size 1 before it.

#include <algorithm>
#include <numeric>

#include "prepare/edits.h"
#include "prepare/rewrites.h"
#include "prepare/upgrade.h"

namespace octile {
namespace {

// A smaller constant gains less than the Transposes and Reshapes around its product cost.
constexpr std::size_t kLeastWeights = 1024;

/// The letters of each axis, as in an Einsum.
struct Equation {
  std::string input, weight, output;
};

/// Spells "..." with digits, one for each axis that it stands for.
std::string spelled_out(std::string term, std::size_t axes) {
  const std::size_t at = term.find("...");
  return at == std::string::npos ? term : term.replace(at, 3, std::string("0123456789").substr(0, axes));
}

std::optional<Equation> equation_of(const Node& einsum, bool weight_is_first, std::size_t input_rank) {
  std::string all = einsum.get<std::string>("equation");
  std::erase(all, ' ');
  const std::size_t comma = all.find(','), arrow = all.find("->");
  if (arrow == std::string::npos || comma > arrow) return std::nullopt;
  Equation terms{all.substr(0, comma), all.substr(comma + 1, arrow - comma - 1), all.substr(arrow + 2)};
  if (weight_is_first) std::swap(terms.input, terms.weight);
  const std::size_t hidden = input_rank + 3 - std::min(terms.input.size(), input_rank + 3);
  terms.input = spelled_out(terms.input, hidden);
  terms.output = spelled_out(terms.output, hidden);
  return terms;
}

std::optional<Equation> equation_of_matmul(const Shape& weight, bool weight_is_first, std::size_t input_rank) {
  const std::size_t rank = weight.size();
  if (rank < 2 || input_rank < rank || (rank == 2 && !weight_is_first)) return std::nullopt;
  const std::string batch = spelled_out("...", input_rank - 2);
  return weight_is_first ? Equation{batch + "kn", "mk", batch + "mn"} : Equation{batch + "mk", "kn", batch + "mn"};
}

/// The letters of `term` that `other` has, or those that it lacks.
std::string letters(std::string term, const std::string& other, bool shared) {
  std::erase_if(term, [&](char letter) { return (other.find(letter) != std::string::npos) != shared; });
  return term;
}

/// Whether it sums over just the axes that both operands have, and each of the others is in the output once.
bool is_one_product(const Equation& terms, const Dimensions& input, const Shape& weight) {
  const auto is_distinct = [](std::string term) {
    std::ranges::sort(term);
    return std::ranges::adjacent_find(term) == term.end();
  };
  const std::string summed = letters(terms.input, terms.weight, true);
  const std::string kept = letters(terms.input, summed, false) + letters(terms.weight, summed, false);
  if (terms.input.size() != input.size() || terms.weight.size() != weight.size() || !is_distinct(terms.input) ||
      !is_distinct(terms.weight) || !std::ranges::is_permutation(kept, terms.output)) {
    return false;
  }
  const auto is_unlike = [&](char letter) {
    const Dimension& size = input[terms.input.find(letter)];
    return size.known() && size.size != weight[terms.weight.find(letter)];
  };
  return !summed.empty() && summed.size() < input.size() && summed.size() < weight.size() &&
         std::ranges::none_of(summed, is_unlike);
}

std::vector<std::int64_t> axes_of(const std::string& from, const std::string& to) {
  std::vector<std::int64_t> axes;
  for (const char letter : to) axes.push_back(static_cast<std::int64_t>(from.find(letter)));
  return axes;
}

void write_as_matmul(Upgrade& up, const Equation& terms, ValueId input, ValueId weight, const Shape& shape) {
  const std::string summed = letters(terms.input, terms.weight, true);
  const std::string rows = letters(terms.input, summed, false), columns = letters(terms.weight, summed, false);
  const auto sizes_of = [&](const std::string& axes) {
    Shape sizes;
    for (const char letter : axes) sizes.push_back(shape[terms.weight.find(letter)]);
    return sizes;
  };
  const auto count_of = [&](const std::string& axes) {
    return static_cast<std::int64_t>(element_count(sizes_of(axes)));
  };
  const auto arranged = [&](ValueId value, const std::string& from, const std::string& to) {
    return from == to ? value : up.add("Transpose", {value}, {{"perm", axes_of(from, to)}});
  };
  // A size of 0 keeps that axis as it is.
  const auto after_rows = [&](Shape sizes) {
    sizes.insert(sizes.begin(), rows.size(), 0);
    return up.integers("shape", sizes);
  };
  weight = arranged(up.add("Reshape", {weight, up.integers("shape", shape)}), terms.weight, summed + columns);
  weight = up.add("Reshape", {weight, up.integers("shape", {count_of(summed), count_of(columns)})});
  input = arranged(input, terms.input, rows + summed);
  if (summed.size() > 1) input = up.add("Reshape", {input, after_rows({count_of(summed)})});
  up.become("MatMul", {input, weight});
  if (rows + columns != terms.output) up.append(0, "Transpose", {}, {{"perm", axes_of(rows + columns, terms.output)}});
  if (columns.size() > 1) up.append(0, "Reshape", {after_rows(sizes_of(columns))});
}

bool normalise_product(Graph& graph, NodeId id) {
  const Node& node = graph.node(id);
  const bool weight_is_first = graph.constant(node.input(0)) != nullptr;
  const ValueId input = node.input(weight_is_first ? 1 : 0), weight = node.input(weight_is_first ? 0 : 1);
  const Tensor* constant = graph.constant(weight);
  if (node.inputs().size() != 2 || constant == nullptr || constant->type() != DataType::float32 ||
      constant->size() < kLeastWeights || input == kNone || graph.value(input).is_constant()) {
    return false;
  }
  const Dimensions dimensions = graph.value(input).shape.value_or(Dimensions());
  Shape shape = constant->shape();
  const std::optional<Equation> terms = node.is("Einsum")
                                            ? equation_of(node, weight_is_first, dimensions.size())
                                            : equation_of_matmul(shape, weight_is_first, dimensions.size());
  while (node.is("MatMul") && shape.size() > 2 && shape.front() == 1) shape.erase(shape.begin());
  if (!terms || !is_one_product(*terms, dimensions, shape)) return false;
  Upgrade up(graph, id);
  write_as_matmul(up, *terms, input, weight, shape);
  return true;
}

}  // namespace

bool normalise_products(Graph& graph) {
  bool changed = false;
  for (const NodeId id : live_nodes(graph)) {
    const Node& node = graph.node(id);
    if ((node.is("Einsum") || node.is("MatMul")) && !node.frozen) changed |= normalise_product(graph, id);
  }
  return changed;
}

}  // namespace octile
