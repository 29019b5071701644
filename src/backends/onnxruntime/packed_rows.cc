// ONNX Runtime's own form. Lookups in a table are spelt with standard operators, so that they and MatMulNBits can read
// the very same tensors on every version.

#include <algorithm>
#include <bit>

#include "backends/onnxruntime/backend.h"
#include "emit/lookup.h"
#include "emit/weight_rows.h"
#include "graph/convert.h"

namespace octile {
namespace {

// Inputs are rounded to 8 bits for each block at run time, which is the only level that has fast kernels.
constexpr std::int64_t kIntegerAccuracy = 4;

std::int64_t signed_size(std::size_t size) { return static_cast<std::int64_t>(size); }

/// Rows of `width` codes as unsigned ones, low half first, with each row padded to `row_bytes`.
Tensor packed(const std::uint8_t* codes, const CodeRows& rows, std::size_t width, std::size_t row_bytes, Shape shape) {
  Tensor result = Tensor::allocate(DataType::uint8, std::move(shape));
  const auto offset = static_cast<std::uint8_t>(rows.is_signed ? 1 << (rows.bits - 1) : 0);
  std::ranges::fill(result.writable<std::uint8_t>(), 0);
  std::uint8_t* out = result.writable<std::uint8_t>().data();
  for (std::size_t row = 0; row < rows.rows; ++row, codes += width, out += row_bytes) {
    if (rows.bits == 8) {
      for (std::size_t i = 0; i < width; ++i) out[i] = codes[i] ^ offset;
      continue;
    }
    for (std::size_t i = 0; i < width / 2; ++i)
      out[i] = ((codes[2 * i] ^ offset) & 15) | static_cast<std::uint8_t>((codes[(2 * i) + 1] ^ offset) << 4);
    if (width % 2 != 0) out[width / 2] = (codes[width - 1] ^ offset) & 15;
  }
  return result;
}

/// In float16, if that holds them all exactly.
Tensor narrowest(const Tensor& scales) {
  const Tensor narrow = converted(scales, DataType::float16);
  return std::ranges::equal(to_floats(narrow), scales.values<float>()) ? narrow : scales;
}

/// The value itself if it is float32, and otherwise a Cast of it, which the runtime folds where it is constant.
ValueId as_float32(Graph& graph, BlockId block, ValueId value) {
  if (graph.value(value).type == DataType::float32) return value;
  return graph.add_op(block, graph.value(value).name() + "_Cast", "Cast", {value}, DataType::float32,
                      {{"to", static_cast<std::int64_t>(DataType::float32)}});
}

class PackedWriter {
 public:
  PackedWriter(Graph& graph, const Site& site, const CodeRows& rows) : graph_(graph), rows_(rows) {
    const std::size_t block_bytes = rows.block * rows.bits / 8, zero_bytes = ((rows.blocks * rows.bits) + 7) / 8;
    codes_ = rows.store(graph, site.value + "_q",
                        packed(reinterpret_cast<const std::uint8_t*>(rows.codes.bytes().data()), rows, rows.width,
                               rows.blocks * block_bytes,
                               {signed_size(rows.rows), signed_size(rows.blocks), signed_size(block_bytes)}));
    scales_ = rows.store(graph, site.value + "_scale", narrowest(rows.scales));
    wide_scales_ = as_float32(graph, kMainBlock, scales_);
    // With graph optimisation off, the runtime would pack constant codes without their scales, and give wrong answers.
    // Behind an Identity, the codes are constant just when the scales are.
    product_codes_ = wide_scales_ == scales_
                         ? codes_
                         : graph.add_op(kMainBlock, site.value + "_Identity", "Identity", {codes_}, DataType::uint8);
    if (rows.zero_points.empty()) return;
    zero_points_ = rows.store(graph, site.value + "_zero_point",
                              packed(rows.zero_points.data(), rows, rows.blocks, zero_bytes,
                                     {signed_size(rows.rows), signed_size(zero_bytes)}));
  }

  void write_product(NodeId id) {
    const Node layer = replace(id);
    std::vector<ValueId> inputs = {layer.input(0), product_codes_, wide_scales_, zero_points_};
    std::erase(inputs, kNone);
    const ValueId bias = layer.input(2);
    const ValueId product = bias == kNone ? layer.output() : graph_.add_value(name_ + "_product", DataType::float32);
    graph_.add_node(block_, name_, "MatMulNBits", inputs, {product},
                    {{"K", signed_size(rows_.width)},
                     {"N", signed_size(rows_.rows)},
                     {"bits", std::int64_t{rows_.bits}},
                     {"block_size", signed_size(rows_.block)},
                     {"accuracy_level", kIntegerAccuracy}},
                    "com.microsoft");
    graph_.facts.opsets.try_emplace("com.microsoft", 1);
    if (bias != kNone) graph_.add_node(block_, name_ + "_bias", "Add", {product, bias}, {layer.output()});
  }

  void write_lookup(NodeId id) {
    const Node gather = replace(id);
    const ValueId indices = gather.input(1);
    const ValueId picked = graph_.add_op(block_, name_, "Gather", {codes_, indices}, DataType::uint8);
    const ValueId codes =
        op("Reshape", {unpacked(picked), integers({-1, signed_size(rows_.blocks), signed_size(rows_.block)})});
    ValueId zero_points = kNone;
    if (zero_points_ == kNone) {
      zero_points = number(static_cast<float>(1 << (rows_.bits - 1)));
    } else {
      const std::int64_t stored = graph_.constant(zero_points_)->shape()[1] * 8 / rows_.bits;
      zero_points = unpacked(op("Gather", {zero_points_, indices}, DataType::uint8));
      zero_points = trimmed(op("Reshape", {zero_points, integers({-1, stored, 1})}), stored, rows_.blocks);
    }
    const ValueId own_scales = op("Gather", {scales_, indices}, graph_.value(scales_).type);
    const ValueId scales =
        op("Reshape", {as_float32(graph_, block_, own_scales), integers({-1, signed_size(rows_.blocks), 1})});
    const std::int64_t padded = signed_size(rows_.blocks * rows_.block);
    const ValueId values =
        op("Reshape", {op("Mul", {op("Sub", {codes, zero_points}), scales}), integers({-1, padded})});
    const ValueId shape = op("Concat", {op("Shape", {indices}, DataType::int64), integers({signed_size(rows_.width)})},
                             DataType::int64, {{"axis", std::int64_t{0}}});
    graph_.add_node(block_, name_ + "_DQ", "Reshape", {trimmed(values, padded, rows_.width), shape}, {gather.output()});
  }

 private:
  Node replace(NodeId id) {
    Node node = graph_.node(id);
    name_ = node.name();
    block_ = node.block();
    graph_.remove_node(id);
    return node;
  }

  ValueId op(const std::string& type, const std::vector<ValueId>& inputs, DataType result = DataType::float32,
             Attributes attributes = {}) {
    return graph_.add_op(block_, name_ + "_" + type, type, inputs, result, std::move(attributes));
  }
  ValueId number(float value) { return graph_.add_constant(name_ + "_number", Tensor::scalar(value)); }
  ValueId integers(const std::vector<std::int64_t>& values) {
    return graph_.add_constant(name_ + "_integers", Tensor::of({std::ssize(values)}, values));
  }

  /// The codes in order, as floats, in a shape that is left to the caller to set.
  ValueId unpacked(ValueId bytes) {
    const ValueId both = op("Cast", {bytes}, DataType::float32, {{"to", static_cast<std::int64_t>(DataType::float32)}});
    if (rows_.bits == 8) return both;
    const ValueId column = op("Reshape", {both, integers({-1, 1})});
    const ValueId high = op("Floor", {op("Mul", {column, number(1.0F / 16)})});
    const ValueId low = op("Sub", {column, op("Mul", {high, number(16)})});
    return op("Concat", {low, high}, DataType::float32, {{"axis", std::int64_t{1}}});
  }

  /// Drops the padding of the second axis.
  ValueId trimmed(ValueId value, std::int64_t size, std::size_t wanted) {
    if (size == signed_size(wanted)) return value;
    return op("Slice", {value, integers({0}), integers({signed_size(wanted)}), integers({1})});
  }

  Graph& graph_;
  const CodeRows& rows_;
  ValueId codes_ = kNone, scales_ = kNone, zero_points_ = kNone;
  ValueId product_codes_ = kNone, wide_scales_ = kNone;
  std::string name_;  // of the node being replaced
  BlockId block_ = kMainBlock;
};

}  // namespace

void write_packed_rows(Writer& writer, const Site& site, const CodeRows& rows) {
  if (rows.block < 16 || rows.block > 256 || !std::has_single_bit(rows.block))
    fail_input("the plan gives '{}' blocks of {}, but ONNX Runtime takes 16, 32, 64, 128 or 256", site.value,
               rows.block);
  PackedWriter packer(writer.graph, site, rows);
  for (const Reader& reader : site.readers) {
    const NodeId id = node_named(writer.graph, reader.node);
    if (reader.input == 0) {
      packer.write_lookup(id);
    } else {
      packer.write_product(id);
    }
  }
}

}  // namespace octile
