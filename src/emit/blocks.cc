#include "emit/blocks.h"

#include <algorithm>

#include "emit/codes.h"
#include "emit/lookup.h"
#include "emit/weight_rows.h"
#include "graph/convert.h"
#include "kernels/transpose.h"
#include "plan/weight_matrix.h"

namespace octile {
namespace {

bool packs_rows(const Target& target) { return target.runtime.pads_blocks; }

/// Rows of one code a byte as a tensor of the type, turned if asked.
Tensor standard_tensor(const std::uint8_t* codes, DataType type, std::size_t rows, std::size_t width, bool turned) {
  std::vector<std::uint8_t> copy(turned ? rows * width : 0);
  if (turned) {
    transpose(codes, width, copy.data(), rows, rows, width);
    codes = copy.data();
    std::swap(rows, width);
  }
  Tensor tensor = Tensor::allocate(type, {static_cast<std::int64_t>(rows), static_cast<std::int64_t>(width)});
  auto* out = reinterpret_cast<std::uint8_t*>(tensor.writable_bytes().data());
  const std::size_t size = tensor.size();
  if (bits_of(type) == 8) {
    std::copy_n(codes, size, out);
    return tensor;
  }
  for (std::size_t i = 0; i < size / 2; ++i)
    out[i] = (codes[2 * i] & 15) | static_cast<std::uint8_t>(codes[(2 * i) + 1] << 4);
  if (size % 2 != 0) out[size / 2] = codes[size - 1] & 15;
  return tensor;
}

bool reads_transposed(const Graph& graph, const Reader& reader) {
  const std::optional<WeightMatrix> matrix = weight_matrix(graph, {node_named(graph, reader.node), reader.input});
  return matrix && matrix->transposed;
}

/// The inputs of a DequantizeLinear, laid out as the first reader has the weight.
std::vector<ValueId> store_standard(Writer& writer, const Site& site, const CodeRows& rows, bool turned) {
  const Quantizer& quantizer = writer.quantizer_of(site);
  const auto* codes = reinterpret_cast<const std::uint8_t*>(rows.codes.bytes().data());
  const ValueId stored = rows.store(writer.graph, site.value + "_q",
                                    standard_tensor(codes, quantizer.type, rows.rows, rows.width, turned));
  if (quantizer.granularity != Granularity::block) {
    const auto [scale, zero_point] = writer.parameters_of(site);
    return {stored, scale, zero_point};
  }
  Shape shape = rows.scales.shape();
  if (turned) std::ranges::reverse(shape);
  std::vector<ValueId> inputs = {stored,
                                 rows.store(writer.graph, site.value + "_scale", Tensor::of(shape, quantizer.scales))};
  if (!rows.zero_points.empty()) {
    inputs.push_back(
        rows.store(writer.graph, site.value + "_zero_point",
                   standard_tensor(rows.zero_points.data(), quantizer.type, rows.rows, rows.blocks, turned)));
  }
  return inputs;
}

/// Each reader gets a DequantizeLinear of its own, which a runtime can then fuse into it.
void write_standard_rows(Writer& writer, const Site& site, const CodeRows& rows) {
  Graph& graph = writer.graph;
  const Quantizer& quantizer = writer.quantizer_of(site);
  const bool turned = reads_transposed(graph, site.readers.front());
  const std::vector<ValueId> inputs = store_standard(writer, site, rows, turned);
  Attributes attributes = {{"axis", std::int64_t{quantizer.axis}}};
  if (quantizer.granularity == Granularity::block) attributes["block_size"] = std::int64_t{quantizer.block_size};
  for (const Reader& reader : site.readers) {
    const BlockId block = graph.node(node_named(graph, reader.node)).block();
    ValueId weight = graph.add_op(block, site.value + "_DQ", "DequantizeLinear", inputs, DataType::float32, attributes);
    if (reads_transposed(graph, reader) != turned) {
      weight = graph.add_op(block, site.value + "_Transpose", "Transpose", {weight}, DataType::float32,
                            {{"perm", std::vector<std::int64_t>{1, 0}}});
    }
    redirect(graph, reader, weight);
  }
}

/// A table and a head that reads a transposed copy of it.
bool has_both_layouts(const Graph& graph, const Site& site) {
  const auto count =
      std::ranges::count_if(site.readers, [&](const Reader& reader) { return reads_transposed(graph, reader); });
  return count > 0 && count < std::ssize(site.readers) && site.readers.front().input == 0;
}

/// One of the two weights of ONNX Runtime's DynamicQuantizeLSTM, which has them transposed and their scales at its end.
void write_cell_weight(Writer& writer, const Site& site, NodeId id) {
  Graph& graph = writer.graph;
  const Quantizer& quantizer = writer.quantizer_of(site);
  const Reader& reader = site.readers.front();
  const Tensor* floats = graph.constant(value_read(graph, reader));
  const bool single = quantizer.granularity == Granularity::tensor;
  if (floats == nullptr || floats->shape().size() != 3 || site.readers.size() != 1 || reader.input > 2 ||
      quantizer.type != DataType::int8 || std::ssize(quantizer.scales) != (single ? 1 : floats->shape()[1]) ||
      (site.codes.defined() && site.codes.bytes().size() != floats->size())) {
    fail_input("the plan's quantizer of '{}' does not fit the LSTM '{}'", site.value, reader.node);
  }
  const Tensor codes = site.codes.defined() ? site.codes : nearest_codes(*floats, quantizer);
  const Shape shape = floats->shape();
  const auto gates = static_cast<std::size_t>(shape[1]), width = static_cast<std::size_t>(shape[2]);
  Tensor turned = Tensor::allocate(DataType::int8, {shape[0], shape[2], shape[1]});
  std::vector<float> scales;
  for (std::size_t at = 0; at < turned.size(); at += gates * width) {
    transpose(&codes.bytes()[at], width, &turned.writable_bytes()[at], gates, gates, width);
    scales.insert(scales.end(), quantizer.scales.begin(), quantizer.scales.end());
  }
  const std::size_t parameters = reader.input == 1 ? 8 : 10;
  const Shape each = single ? Shape{shape[0]} : Shape{shape[0], shape[1]};
  redirect(graph, reader, graph.add_constant(site.value + "_q", turned));
  graph.set_input(id, parameters, graph.add_constant(site.value + "_scale", Tensor::of(each, scales)));
  graph.set_input(
      id, parameters + 1,
      graph.add_constant(site.value + "_zero_point", Tensor::of(each, std::vector<std::int8_t>(scales.size()))));
  Node& cell = graph.node(id);
  cell.op = "DynamicQuantizeLSTM";
  cell.domain = "com.microsoft";
  cell.attributes.erase("layout");
  graph.facts.opsets.try_emplace(cell.domain, 1);
}

}  // namespace

std::int64_t opset_for_blocks(const Plan& plan, const Target& target) {
  const auto blocked = [](const Quantizer& quantizer) { return quantizer.granularity == Granularity::block; };
  return !packs_rows(target) && std::ranges::any_of(plan.quantizers, blocked) ? 21 : 0;
}

bool write_special_weights(Writer& writer, const Site& site) {
  if (site.readers.empty()) return false;
  const NodeId first = node_named(writer.graph, site.readers.front().node);
  const Node& node = writer.graph.node(first);
  if ((node.is("LSTM") || node.op == "DynamicQuantizeLSTM") && writer.precision_of(node) == Precision::dynamic) {
    write_cell_weight(writer, site, first);
    return true;
  }
  const Granularity granularity = writer.quantizer_of(site).granularity;
  const bool blocked = granularity == Granularity::block;
  if (!blocked && !(granularity == Granularity::channel && has_both_layouts(writer.graph, site))) return false;
  const CodeRows rows = code_rows(writer, site);
  if (blocked && packs_rows(writer.target)) {
    write_packed_rows(writer, site, rows);
  } else {
    write_standard_rows(writer, site, rows);
  }
  release_mapped(site.codes);
  return true;
}

}  // namespace octile
