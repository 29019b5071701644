// The ways in which tools spell constants, codes and scales.

#include <algorithm>
#include <cmath>

#include "format/element.h"
#include "graph/convert.h"
#include "plan/read_back/parts.h"

namespace octile {
namespace {

constexpr std::int32_t kWideFloat8Limit = 57344;

bool keeps_numbers(const Node& node) {
  return node.is("Identity") || node.is("Reshape") || node.is("Transpose") || node.is("Unsqueeze") ||
         node.is("Squeeze") || node.is("Cast");
}

Tensor contents_of(const Node& constant) {
  if (const auto* number = constant.find<float>("value_float")) return Tensor::scalar(*number);
  if (const auto* numbers = constant.find<std::vector<float>>("value_floats"))
    return Tensor::of({std::ssize(*numbers)}, *numbers);
  return constant.get<Tensor>("value");
}

bool is_narrow(const Tensor& codes) {
  return codes.defined() && bits_of(codes.type()) <= 8 && codes.type() != DataType::boolean &&
         codes.type() != DataType::string;
}

/// Whether the value holds stored codes, rows of them, or the sums of an integer product.
bool is_scalable(const Graph& graph, const Constants& constants, ValueId id) {
  const Node* maker = graph.producer(id);
  if (constants.has(id) || maker == nullptr) return is_narrow(constants.stored(id));
  return maker->is("MatMulInteger") || maker->is("ConvInteger") ||
         (maker->is("Gather") && is_narrow(constants.stored(maker->input(0))));
}

/// The constant behind the value: itself, a table that it is looked up in, or a factor beside a run-time scale.
ValueId constant_behind(const Graph& graph, const Constants& constants, ValueId id, Scaling& scaling) {
  if (constants.has(id)) return id;
  const Node* maker = graph.producer(id);
  if (maker != nullptr && maker->is("Cast")) {
    scaling.helpers.push_back(graph.value(id).producer());
    id = maker->input(0);
    maker = graph.producer(id);
  }
  if (maker == nullptr || !(maker->is("Gather") || maker->is("Mul"))) return kNone;
  scaling.helpers.push_back(graph.value(id).producer());
  if (constants.has(maker->input(0))) return maker->input(0);
  return maker->is("Mul") && constants.has(maker->input(1)) ? maker->input(1) : kNone;
}

std::pair<std::int32_t, std::int32_t> limits_of(DataType type) {
  using enum DataType;
  if (type == float8e4m3fnuz) type = float8e4m3fn;
  if (const Element* element = find_element(type)) return {element->lowest, element->highest};
  if (type == float8e5m2 || type == float8e5m2fnuz) return {-kWideFloat8Limit, kWideFloat8Limit};
  const int bits = bits_of(type);
  if (bits == 0 || bits > 16)
    return {-std::numeric_limits<std::int32_t>::max(), std::numeric_limits<std::int32_t>::max()};
  const std::int32_t levels = 1 << bits;
  if (type == uint2) return {0, levels - 1};
  return {-levels / 2, levels / 2 - 1};
}

std::vector<std::int32_t> zero_points_of(const Tensor& stored, std::size_t count) {
  std::vector<std::int32_t> points(count);
  const bool readable = stored.type() <= DataType::float8e4m3fn || stored.type() == DataType::uint4 ||
                        stored.type() == DataType::int4 || stored.type() >= DataType::uint2;
  if (!stored.defined() || !readable || stored.size() == 0) return points;
  const std::vector<float> values = to_floats(stored);
  for (std::size_t i = 0; i < count; ++i) {
    const float value = values[std::min(i, values.size() - 1)];
    points[i] = std::abs(value) < 0x1p31F ? static_cast<std::int32_t>(value) : 0;
  }
  return points;
}

}  // namespace

Constants::Constants(const Graph& graph, const std::vector<NodeId>& order)
    : roots_(graph.value_limit(), kNone), tensors_(graph.value_limit()) {
  for (ValueId id = 0; id < std::ssize(roots_); ++id) {
    tensors_[id] = graph.value(id).constant;
    if (tensors_[id].defined()) roots_[id] = id;
  }
  for (const NodeId id : order) {
    const Node& node = graph.node(id);
    const bool fixed = std::ranges::all_of(node.inputs(), [&](ValueId input) { return input == kNone || has(input); });
    const bool sourceless = node.inputs().empty() && !node.is("Constant");
    if (!fixed || sourceless || node.output() == kNone || node.op.starts_with("Random") || !node.bodies().empty())
      continue;
    for (const ValueId output : node.outputs()) {
      if (output != kNone) roots_[output] = output;
    }
    if (node.is("Constant")) tensors_[node.output()] = contents_of(node);
    if (keeps_numbers(node) && has(node.input(0))) roots_[node.output()] = roots_[node.input(0)];
  }
}

bool makes_scales(const Graph& graph, const Constants& constants, const Node& node) {
  if (!node.is("DequantizeLinear") || node.output() == kNone || node.input(2) != kNone) return false;
  const std::vector<Use>& uses = graph.value(node.output()).uses();
  const auto reads_scale = [&](Use use) { return use.input == 1 && graph.node(use.node).is("DequantizeLinear"); };
  return constants.stored(node.input(0)).type() == DataType::float8e4m3fn &&
         constants.stored(node.input(1)).size() == 1 && !uses.empty() && std::ranges::all_of(uses, reads_scale);
}

Tensor scales_in(const Graph& graph, const Constants& constants, ValueId id) {
  if (const Node* maker = graph.producer(id); maker != nullptr && makes_scales(graph, constants, *maker)) {
    Tensor scales = converted(constants.stored(maker->input(0)), DataType::float32);
    const float factor = to_floats(constants.stored(maker->input(1)))[0];
    for (float& scale : scales.writable<float>()) scale *= factor;
    return scales;
  }
  const Tensor stored = constants.stored(id);
  return stored.type() == DataType::float8e8m0 ? converted(stored, DataType::float32) : stored;
}

std::optional<IntegerForm> integer_form(const Node& node) {
  const std::string& op = node.op;
  const std::vector<Slots> pair = {{0, 1, 2}, {3, 4, 5}};
  using Form = IntegerForm;
  if (op == "QLinearConv" || op == "QLinearConvTranspose") return Form{pair, {-1, 6, 7}, 8, true};
  if (op == "QLinearMatMul") return Form{pair, {-1, 6, 7}, -1, true};
  if (op == "QGemm") return Form{pair, {-1, 7, 8}, 6, true};
  if (op == "QLinearAdd" || op == "QLinearMul") return Form{pair, {-1, 6, 7}};
  if (op == "QLinearWhere") return Form{{{1, 2, 3}, {4, 5, 6}}, {-1, 7, 8}};
  if (op == "QLinearConcat") {
    Form form{.result = {-1, 0, 1}};
    for (int first = 2; first + 2 < std::ssize(node.inputs()); first += 3)
      form.operands.push_back({first, first + 1, first + 2});
    return form;
  }
  if (op.starts_with("QLinear")) return Form{{{0, 1, 2}}, {-1, 3, 4}};
  if (op == "MatMulInteger" || op == "ConvInteger") return Form{.operands = {{0, -1, 2}, {1, -1, 3}}, .layer = true};
  if (op == "MatMulIntegerToFloat") return Form{.operands = {{0, 2, 4}, {1, 3, 5}}, .layer = true};
  if (op == "QAttention") return Form{.operands = {{0, 3, 6}, {1, 4, 7}}, .layer = true};
  if (op == "MatMulNBits") return Form{.operands = {{0}, {1, 2, 3}}, .layer = true};
  if (op == "GatherBlockQuantized") return Form{.operands = {{0, 2, 3}}, .layer = true};
  if (op == "DynamicQuantizeMatMul") return Form{.operands = {{0}, {1, 2, 3}}, .layer = true, .dynamic = true};
  if (op == "DynamicQuantizeLSTM")
    return Form{.operands = {{0}, {1, 8, 9}, {2, 10, 11}}, .layer = true, .dynamic = true};
  return std::nullopt;
}

std::optional<Scaling> scaling_from(const Graph& graph, const Constants& constants, NodeId cast) {
  constexpr std::size_t kLongest = 5;
  const Node& first = graph.node(cast);
  if (!first.is("Cast") || first.output() == kNone || !is_scalable(graph, constants, first.input(0))) return {};
  Scaling scaling{.nodes = {cast}, .codes = first.input(0)};
  for (ValueId at = first.output(); at != kNone && scaling.nodes.size() < kLongest;) {
    const NodeId id = graph.sole_reader(at);
    if (id == kNone) break;
    const Node& node = graph.node(id);
    const ValueId other = node.input(node.input(0) == at ? 1 : 0);
    scaling.nodes.push_back(id);
    if (node.is("Mul") && node.output() != kNone) {
      scaling.scale = constant_behind(graph, constants, other, scaling);
      return is_float(constants.stored(scaling.scale).type()) ? std::optional(scaling) : std::nullopt;
    }
    if (node.input(0) != at || !(node.is("Sub") || node.is("Reshape"))) break;
    if (node.is("Sub")) scaling.zero_point = constant_behind(graph, constants, other, scaling);
    at = node.output();
  }
  return std::nullopt;
}

std::optional<Scaling> unpacking_after(const Graph& graph, const Constants& constants, const StoredByNode& stored,
                                       NodeId gather) {
  constexpr std::size_t kMostNodes = 40;
  const Node& lookup = graph.node(gather);
  const Tensor table = constants.stored(lookup.input(0));
  if (!lookup.is("Gather") || table.type() != DataType::uint8 || table.shape().size() != 3) return {};
  const NodeId last = graph.find_node(lookup.name() + "_DQ");
  if (last == kNone || lookup.output() == kNone || graph.node(last).output() == kNone) return {};
  Scaling scaling{.nodes = {last}, .helpers = {last}, .codes = lookup.output(), .packed_bits = 8};
  for (std::size_t next = 0; next < std::min(scaling.helpers.size(), kMostNodes); ++next) {
    const Node& node = graph.node(scaling.helpers[next]);
    if (node.is("Floor")) scaling.packed_bits = 4;
    if (node.is("Gather"))
      (is_float(constants.stored(node.input(0)).type()) ? scaling.scale : scaling.zero_point) = node.input(0);
    if (node.is("Gather") || node.is("Shape")) continue;
    for (const ValueId input : node.inputs()) {
      const Node* maker = graph.producer(input);
      if (maker != nullptr && !stored.contains(maker->name()) &&
          std::ranges::count(scaling.helpers, graph.value(input).producer()) == 0)
        scaling.helpers.push_back(graph.value(input).producer());
    }
  }
  return scaling.scale == kNone ? std::nullopt : std::optional(scaling);
}

Tensor unpacked_zero_points(const Tensor& packed, std::int64_t code_bits, std::int64_t row_count, std::size_t count) {
  const auto bits = static_cast<std::size_t>(std::clamp<std::int64_t>(code_bits, 1, 8));
  const auto rows = static_cast<std::size_t>(std::max<std::int64_t>(row_count, 1));
  if (!packed.defined()) return Tensor::scalar<std::int32_t>(1 << (bits - 1));
  const std::size_t width = count / rows;
  const std::size_t stride = (width * bits + 7) / 8;
  if (packed.type() != DataType::uint8 || packed.size() < rows * stride || width * rows != count) return packed;
  std::vector<std::uint8_t> points(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::size_t bit = i % width * bits;
    const auto byte = static_cast<unsigned>(packed.bytes()[i / width * stride + bit / 8]);
    points[i] = static_cast<std::uint8_t>(byte >> (bit % 8) & ((1U << bits) - 1));
  }
  return Tensor::of({std::ssize(points)}, points);
}

Quantizer quantizer_from(DataType type, const Tensor& scale, const Tensor& zero_point, Spread spread,
                         BlockScales blocks) {
  Quantizer quantizer{.type = type, .dynamic = !is_float(scale.type()) || scale.size() == 0};
  std::tie(quantizer.lowest, quantizer.highest) = limits_of(type);
  if (spread.block_size > 0 || scale.size() > 1) {
    quantizer.granularity = spread.block_size > 0 ? Granularity::block : Granularity::channel;
    quantizer.axis = spread.axis;
    quantizer.block_size = spread.block_size;
  }
  if (quantizer.dynamic) return quantizer;
  const bool skipped = spread.block_size > 0 && blocks == BlockScales::skip;
  std::vector<std::int32_t> points = zero_points_of(zero_point, scale.size());
  const std::int32_t middle = quantizer.lowest == 0 ? (quantizer.highest + 1) / 2 : 0;
  quantizer.symmetric = std::ranges::count(points, middle) == std::ssize(points);
  if (skipped) return quantizer;
  quantizer.scales = to_floats(scale);
  quantizer.zero_points = std::move(points);
  return quantizer;
}

void transpose_blocks(Quantizer& quantizer, std::int64_t row_count) {
  const auto rows = static_cast<std::size_t>(std::max<std::int64_t>(row_count, 1));
  const std::size_t width = quantizer.scales.size() / rows;
  const Quantizer before = quantizer;
  for (std::size_t i = 0; i < rows * width; ++i) {
    quantizer.scales[i % width * rows + i / width] = before.scales[i];
    quantizer.zero_points[i % width * rows + i / width] = before.zero_points[i];
  }
}

std::string name_before_quantizing(const std::string& name, bool ours) {
  const std::string_view ending = ours ? "_q" : "_quantized";
  const std::size_t at = name.rfind(ending);
  if (at == std::string::npos || at == 0) return name;
  // A name that was taken has a number after the ending.
  return name.find_first_not_of("_0123456789", at + ending.size()) == std::string::npos ? name.substr(0, at) : name;
}

}  // namespace octile
