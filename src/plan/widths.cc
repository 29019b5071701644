#include "plan/widths.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/layers.h"
#include "graph/order.h"

namespace octile {
namespace {

/// The last size of the value, or else `guess`.
double last_size(const Value& value, double guess) {
  return value.rank() > 0U && value.shape->back().known() ? static_cast<double>(value.shape->back().size) : guess;
}

double products_of(const Graph& graph, NodeId id, const Sizes& sizes) {
  const Node& node = graph.node(id);
  if (!counts_as_layer(graph, node) || node.is("Gather") || node.input(1) == kNone) return 0;
  const double input = sizes[node.input(0)], weight = sizes[node.input(1)];
  if (is_recurrent_cell(node))
    return input / last_size(graph.value(node.input(0)), input) * (weight + sizes[node.input(2)]);
  const double output = sizes[node.output()];
  if (const std::optional<Layer> layer = layer_of(graph, id)) {
    return layer->kind == Layer::Kind::conv_transpose ? input * weight / static_cast<double>(layer->inputs)
                                                      : output * static_cast<double>(layer->width());
  }
  if (node.is("MatMul") || node.is("Gemm"))
    return output * last_size(graph.value(node.input(0)), std::sqrt(input * weight / std::max(output, 1.0)));
  // A convolution whose weight is computed, or came quantized.
  const Dimensions shape = graph.value(node.input(1)).shape.value_or(Dimensions());
  const double rows = !shape.empty() && shape[0].size > 0 ? static_cast<double>(shape[0].size) : 1;
  return (node.is("Conv") ? output : input) * weight / rows;
}

}  // namespace

std::vector<double> product_shares(const Graph& graph, const Sizes& sizes) {
  std::vector<double> shares(graph.node_limit());
  for (const NodeId id : ordered_nodes(graph)) shares[id] = products_of(graph, id, sizes);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share = total > 0 ? share / total : 0;
  return shares;
}

double lifted_share(const Placement& placement, const std::vector<double>& shares) {
  double sum = 0;
  for (const NodeId id : placement.order) sum += is_lifted(placement.nodes[id].precision) ? shares[id] : 0;
  return sum;
}

std::vector<WidthShare> widths_of(const Plan& plan, const std::map<std::string, double>& shares) {
  std::map<std::string, DataType> operand_types;
  for (const Site& site : plan.sites) {
    for (const Reader& reader : site.readers) {
      if (reader.input == 1) operand_types[reader.node] = plan.quantizers[site.quantizer].type;
    }
  }
  std::map<std::pair<std::string, int>, double> sums;
  for (const Decision& decision : plan.decisions) {
    const auto share = shares.find(decision.node);
    if (share == shares.end()) continue;
    const DataType second = operand_types.try_emplace(decision.node, DataType::int8).first->second;
    const char* width = decision.precision == Precision::int16 ? "int16"
                        : second == DataType::float8e4m3fn     ? "fp8"
                                                               : "int8";
    sums[is_integer(decision.precision) ? std::pair(width, bits_of(second)) : std::pair("float", 0)] += share->second;
  }
  std::vector<WidthShare> widths;
  widths.reserve(sums.size());
  for (const auto& [kind, share] : sums) widths.push_back({kind.first, kind.second, share});
  std::ranges::stable_sort(widths, std::greater(), &WidthShare::share);
  return widths;
}

}  // namespace octile
