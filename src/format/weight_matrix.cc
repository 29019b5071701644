#include "format/weight_matrix.h"

#include <algorithm>
#include <cstring>

#include "graph/convert.h"
#include "graph/layers.h"
#include "kernels/matrix.h"
#include "kernels/transpose.h"

namespace octile {

std::size_t WeightMatrix::slab() const {
  constexpr std::size_t kElements = 1 << 22;
  return std::max<std::size_t>(kElements / width() / kPanel, 1) * kPanel;
}

std::vector<float> WeightMatrix::read(std::size_t first, std::size_t count) const {
  std::vector<float> values(count * width());
  const std::byte* data = stored.bytes().data();
  if (transposed) {
    transpose(data + (first * sizeof(float)), rows(), values.data(), width(), width(), count);
  } else {
    std::memcpy(values.data(), data + (first * width() * sizeof(float)), values.size() * sizeof(float));
  }
  release_mapped(stored);
  return values;
}

std::optional<WeightMatrix> weight_matrix(const Graph& graph, Use use) {
  const Node& node = graph.node(use.node);
  if (use.input == 0 && is_embedding(graph, node)) return WeightMatrix{*graph.constant(node.input(0))};
  const std::optional<Layer> layer = use.input == 1 ? layer_of(graph, use.node) : std::nullopt;
  if (!layer || layer->is_convolution() || layer->input_axis == 0) return std::nullopt;
  if (node.get("alpha", 1.0F) != 1 || node.get("beta", 1.0F) != 1) return std::nullopt;
  return WeightMatrix{*graph.constant(node.input(1)), layer->weight_axis == 1};
}

bool have_same_rows(const WeightMatrix& a, const WeightMatrix& b) {
  if (a.rows() != b.rows() || a.width() != b.width()) return false;
  if (a.transposed == b.transposed && a.stored.bytes().data() == b.stored.bytes().data()) return true;
  // One row first, which tells most pairs apart.
  for (std::size_t first = 0, count = 1; first < a.rows(); first += count) {
    if (first > 0) count = std::min(a.slab(), a.rows() - first);
    if (a.read(first, count) != b.read(first, count)) return false;
  }
  return true;
}

}  // namespace octile
