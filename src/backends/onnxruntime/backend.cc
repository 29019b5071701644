#include "backends/onnxruntime/backend.h"

#include "emit/lookup.h"
#include "emit/weight_rows.h"
#include "format/nearest.h"
#include "graph/convert.h"
#include "kernels/transpose.h"

namespace octile {
namespace {

/// One of the two weights of DynamicQuantizeLSTM, which has them transposed and their scales at its end.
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

bool OnnxRuntimeBackend::write_own_weights(Writer& writer, const Site& site) const {
  const NodeId first = node_named(writer.graph, site.readers.front().node);
  const Node& node = writer.graph.node(first);
  if ((node.is("LSTM") || node.op == "DynamicQuantizeLSTM") && writer.precision_of(node) == Precision::dynamic) {
    write_cell_weight(writer, site, first);
    return true;
  }
  if (writer.quantizer_of(site).granularity != Granularity::block) return false;
  write_packed_rows(writer, site, code_rows(writer, site));
  release_mapped(site.codes);
  return true;
}

Graph OnnxRuntimeBackend::in_format(Graph quantized, const Options& options) const {
  if (options.format != Format::qoperator) return quantized;
  return to_qoperator(std::move(quantized));
}

}  // namespace octile
