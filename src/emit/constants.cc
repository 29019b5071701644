#include <algorithm>

#include "emit/lookup.h"
#include "emit/writer.h"
#include "format/nearest.h"
#include "graph/convert.h"
#include "graph/layers.h"

namespace octile {
namespace {

constexpr DataType kFloat = DataType::float32;
constexpr std::uint8_t kMiddle = 128;

Attributes cast_to_float() { return {{"to", static_cast<std::int64_t>(kFloat)}}; }

Tensor stored_codes(const Site& site, Quantizer quantizer, const Tensor& floats) {
  const bool packs = quantizer.type == DataType::int4;
  if (packs) quantizer.type = DataType::int8;
  Tensor codes = site.codes.defined() ? site.codes.reshaped(floats.shape()) : nearest_codes(floats, quantizer);
  return packs ? from_integers(DataType::int4, codes.shape(), converted(codes, DataType::int32).values<std::int32_t>())
               : codes;
}

class ConstantWriter {
 public:
  explicit ConstantWriter(Writer& writer) : writer_(writer), graph_(writer.graph) {}

  void write(const Site& site) {
    const Tensor* floats = graph_.constant(value_read(graph_, site.readers.front()));
    if (floats == nullptr) fail_input("the plan takes '{}' for a constant, which it is not", site.value);
    const Quantizer& quantizer = writer_.quantizer_of(site);
    const ValueId codes = graph_.add_constant(site.value + "_q", stored_codes(site, quantizer, *floats));
    for (const Reader& reader : site.readers) {
      const NodeId id = node_named(graph_, reader.node);
      const Precision precision = writer_.precision_of(graph_.node(id));
      // Such a runtime does not fold DequantizeLinear, and would run it over the whole weight on every call.
      // Any compiler folds Cast and Mul, so they also serve the nodes that no target has a rule for.
      const Target& target = writer_.target;
      const bool by_hand =
          precision == Precision::floating ||
          (precision == Precision::weights8 && (target.rewrites_eagerly || !target.weights.dequantizes_int8));
      if (precision == Precision::dynamic) {
        write_dynamic_layer(site, id, codes);
      } else if (target.weights.integer_lookups && quantizer.granularity == Granularity::tensor &&
                 is_embedding(graph_, graph_.node(id))) {
        write_integer_lookup(site, id, codes);
      } else if (by_hand && is_embedding(graph_, graph_.node(id))) {
        write_table_lookup(site, id, codes);
      } else {
        const BlockId block = graph_.node(id).block();
        redirect(graph_, reader, by_hand ? cast_and_scale(site, block, codes) : dequantize(site, block, codes));
      }
    }
  }

 private:
  ValueId dequantize(const Site& site, BlockId block, ValueId codes) {
    const Quantizer& quantizer = writer_.quantizer_of(site);
    const auto [scale, zero_point] = writer_.parameters_of(site);
    std::vector<ValueId> inputs = {codes, scale, zero_point};
    std::erase(inputs, kNone);
    Attributes attributes;
    if (quantizer.granularity == Granularity::channel) attributes["axis"] = std::int64_t{quantizer.axis};
    const ValueId result = graph_.add_value(site.value + "_dq", kFloat);
    graph_.add_node(block, site.value + "_DQ", "DequantizeLinear", inputs, {result}, std::move(attributes));
    return result;
  }

  /// The scales, shaped to broadcast over the codes.
  ValueId broadcast_scales(const Site& site, ValueId codes) {
    const Quantizer& quantizer = writer_.quantizer_of(site);
    Shape shape(*graph_.value(codes).rank(), 1);
    shape[quantizer.axis] = std::ssize(quantizer.scales);
    return graph_.add_constant(site.value + "_scale", Tensor::of(shape, quantizer.scales));
  }

  /// TensorRT lets nothing but a DequantizeLinear read int8, so there the codes are stored 128 higher, as uint8.
  ValueId for_casting(ValueId codes) {
    if (!writer_.target.activations.zero_point_zero || graph_.value(codes).type != DataType::int8) return codes;
    const auto [found, fresh] = unsigned_codes_.try_emplace(codes, kNone);
    if (!fresh) return found->second;
    const Tensor& stored = *graph_.constant(codes);
    Tensor raised = Tensor::allocate(DataType::uint8, stored.shape());
    std::ranges::transform(stored.bytes(), raised.writable_bytes().begin(),
                           [](std::byte code) { return code ^ std::byte{kMiddle}; });
    return found->second = graph_.add_constant(graph_.value(codes).name(), raised);
  }

  ValueId to_float(BlockId block, const std::string& name, ValueId codes) {
    const ValueId cast = graph_.add_op(block, name + "_Cast", "Cast", {codes}, kFloat, cast_to_float());
    if (!writer_.target.activations.zero_point_zero || graph_.value(codes).type != DataType::uint8) return cast;
    return graph_.add_op(block, name + "_Sub", "Sub",
                         {cast, graph_.add_constant(name + "_zero_point", Tensor::scalar<float>(kMiddle))}, kFloat);
  }

  ValueId cast_and_scale(const Site& site, BlockId block, ValueId codes) {
    const ValueId cast = to_float(block, site.value, for_casting(codes));
    return graph_.add_op(block, site.value + "_DQ", "Mul", {cast, broadcast_scales(site, codes)}, kFloat);
  }

  /// Gathers codes, and only then turns them to floats, so that the table is never expanded.
  void write_table_lookup(const Site& site, NodeId id, ValueId codes) {
    const Node& gather = graph_.node(id);
    const ValueId result = gather.output();
    const ValueId rows = graph_.detach_producer(result, gather.name() + "_codes");
    codes = for_casting(codes);
    graph_.value(rows).type = graph_.value(codes).type;
    graph_.set_input(id, 0, codes);
    const ValueId scales = writer_.quantizer_of(site).granularity == Granularity::tensor
                               ? writer_.parameters_of(site).scale
                               : graph_.add_op(gather.block(), gather.name() + "_scales", "Gather",
                                               {broadcast_scales(site, codes), gather.input(1)}, kFloat);
    const ValueId cast = to_float(gather.block(), gather.name(), rows);
    graph_.add_node(gather.block(), gather.name() + "_DQ", "Mul", {cast, scales}, {result});
  }

  /// A quantizer on the table's own grid follows the Gather, which a compiler then runs on the codes.
  void write_integer_lookup(const Site& site, NodeId id, ValueId codes) {
    const Node& gather = graph_.node(id);
    graph_.set_input(id, 0, dequantize(site, gather.block(), codes));
    const auto [scale, zero_point] = writer_.parameters_of(site);
    const ValueId result = gather.output();
    const ValueId rows = graph_.detach_producer(result, gather.name() + "_rows");
    const ValueId picked = graph_.add_op(gather.block(), gather.name() + "_Q", "QuantizeLinear",
                                         {rows, scale, zero_point}, graph_.value(codes).type);
    graph_.add_node(gather.block(), gather.name() + "_DQ", "DequantizeLinear", {picked, scale, zero_point}, {result});
  }

  const Node& quantize_dynamically(ValueId input, BlockId block) {
    const auto [found, fresh] = dynamic_quantizers_.try_emplace({input, block}, kNone);
    if (fresh) {
      const std::string name = graph_.value(input).name();
      found->second =
          graph_.add_node(block, name + "_Q", "DynamicQuantizeLinear", {input},
                          {graph_.add_value(name + "_q", DataType::uint8), graph_.add_value(name + "_scale", kFloat),
                           graph_.add_value(name + "_zero_point", DataType::uint8)});
    }
    return graph_.node(found->second);
  }

  void write_dynamic_layer(const Site& site, NodeId id, ValueId codes) {
    const Node layer = graph_.node(id);
    const std::string& name = layer.name();
    const BlockId block = layer.block();
    if (layer.integer("transB", 0) != 0) {
      codes = graph_.add_op(block, site.value + "_Transpose", "Transpose", {codes}, graph_.value(codes).type);
    }
    const Node& input = quantize_dynamically(layer.input(0), block);
    const auto [scale, zero_point] = writer_.parameters_of(site);
    graph_.remove_node(id);
    const ValueId sums = graph_.add_op(block, name, "MatMulInteger",
                                       {input.output(0), codes, input.output(2), zero_point}, DataType::int32);
    const ValueId cast = graph_.add_op(block, name + "_Cast", "Cast", {sums}, kFloat, cast_to_float());
    const ValueId scales = graph_.add_op(block, name + "_scales", "Mul", {input.output(1), scale}, kFloat);
    const ValueId scaled = layer.input(2) == kNone ? layer.output() : graph_.add_value(name + "_product", kFloat);
    graph_.add_node(block, name + "_DQ", "Mul", {cast, scales}, {scaled});
    if (layer.input(2) != kNone)
      graph_.add_node(block, name + "_bias", "Add", {scaled, layer.input(2)}, {layer.output()});
  }

  Writer& writer_;
  Graph& graph_;
  std::map<std::pair<ValueId, BlockId>, NodeId> dynamic_quantizers_;
  std::map<ValueId, ValueId> unsigned_codes_;
};

}  // namespace

void write_constant_sites(Writer& writer, const std::function<bool(const Site&)>& written) {
  ConstantWriter constants(writer);
  for (const Site& site : writer.plan.sites) {
    if (writer.quantizer_of(site).kind == QuantizerKind::activation || site.readers.empty()) continue;
    if (!written(site) && !write_weights_by_rows(writer, site)) constants.write(site);
  }
}

}  // namespace octile
