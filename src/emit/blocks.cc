// Weight-only layers in standard ONNX.

#include <algorithm>

#include "emit/lookup.h"
#include "emit/weight_rows.h"
#include "format/nearest.h"
#include "format/standard.h"
#include "format/weight_matrix.h"
#include "graph/convert.h"
#include "kernels/transpose.h"

namespace octile {
namespace {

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

ValueId store_scales(Writer& writer, const Site& site, const CodeRows& rows, const Tensor& scales) {
  Graph& graph = writer.graph;
  const StandardFormat* standard = standard_format(writer.quantizer_of(site).type, rows.block);
  const StoredScales stored =
      standard != nullptr ? standard->store(scales, writer.target.weights.e8m0_scales) : StoredScales{scales};
  const ValueId entries = rows.store(graph, site.value + "_scale", stored.entries);
  if (!stored.factor) return entries;
  const ValueId factor = graph.add_constant(site.value + "_factor", Tensor::scalar(*stored.factor));
  return graph.add_op(kMainBlock, site.value + "_scale_DQ", "DequantizeLinear", {entries, factor}, DataType::float32);
}

/// The inputs of a DequantizeLinear, laid out as the first reader has the weight.
std::vector<ValueId> store_standard(Writer& writer, const Site& site, const CodeRows& rows, bool turned) {
  const Quantizer& quantizer = writer.quantizer_of(site);
  const auto* codes = reinterpret_cast<const std::uint8_t*>(rows.codes.bytes().data());
  const ValueId stored = rows.store(writer.graph, site.value + "_q",
                                    standard_tensor(codes, quantizer.type, rows.rows, rows.width, turned));
  const bool blocked = quantizer.granularity == Granularity::block;
  if (!blocked && bits_of(quantizer.type) == 8) {
    const auto [scale, zero_point] = writer.parameters_of(site);
    return {stored, scale, zero_point};
  }
  Shape shape = rows.scales.shape();
  if (turned) std::ranges::reverse(shape);
  if (!blocked) shape = {std::ssize(quantizer.scales)};
  std::vector<ValueId> inputs = {stored, store_scales(writer, site, rows, Tensor::of(shape, quantizer.scales))};
  if (!rows.zero_points.empty()) {
    const Tensor points = standard_tensor(rows.zero_points.data(), quantizer.type, rows.rows, rows.blocks, turned);
    inputs.push_back(rows.store(writer.graph, site.value + "_zero_point", points.reshaped(shape)));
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
  if (graph.value(inputs[1]).type != DataType::float32)
    attributes["output_dtype"] = static_cast<std::int64_t>(DataType::float32);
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

}  // namespace

bool write_weights_by_rows(Writer& writer, const Site& site) {
  const Granularity granularity = writer.quantizer_of(site).granularity;
  const bool tied = granularity == Granularity::channel && has_both_layouts(writer.graph, site);
  const Node& reader = writer.graph.node(node_named(writer.graph, site.readers.front().node));
  if (granularity != Granularity::block && !tied && writer.precision_of(reader) != Precision::weights4) return false;
  write_standard_rows(writer, site, code_rows(writer, site));
  release_mapped(site.codes);
  return true;
}

}  // namespace octile
