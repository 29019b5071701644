#include <algorithm>
#include <array>
#include <map>

#include "graph/convert.h"
#include "graph/operators.h"
#include "graph/order.h"
#include "plan/read_back/parts.h"

namespace octile {
namespace {

class Tracer {
 public:
  Tracer(const Graph& graph, const StoredByNode& stored, BlockScales blocks, Reading& reading)
      : graph_(graph),
        stored_(stored),
        blocks_(blocks),
        reading_(reading),
        traces_(reading.traces),
        order_(ordered_nodes(graph)),
        constants_(graph, order_),
        hidden_(graph.node_limit()) {}

  void run() {
    traces_.resize(graph_.value_limit());
    for (ValueId id = 0; id < std::ssize(traces_); ++id) {
      reading_.shown.push_back(id);
      if (!constants_.has(id)) traces_[id].source = id;
    }
    for (const NodeId id : order_) find_scaling(id);
    for (const NodeId id : order_) {
      if (const auto found = scalings_.find(id); found != scalings_.end()) scale(found->second);
      if (!hidden_[id]) visit(id);
    }
    name_sites();
  }

 private:
  bool ours() const { return !reading_.plan.target.empty(); }
  Trace trace(ValueId id) const { return id == kNone ? Trace{} : traces_[id]; }
  ValueId input(const Node& node, int slot) const { return slot < 0 ? kNone : node.input(slot); }

  void find_scaling(NodeId id) {
    // What octile made a decision about is the user's own node.
    const bool decided = stored_.contains(graph_.node(id).name());
    hidden_[id] = hidden_[id] || makes_scales(graph_, constants_, graph_.node(id));
    if (hidden_[id]) return;
    std::optional<Scaling> scaling =
        decided ? unpacking_after(graph_, constants_, stored_, id) : scaling_from(graph_, constants_, id);
    if (!scaling) return;
    for (const NodeId each : scaling->nodes) hidden_[each] = true;
    for (const NodeId each : scaling->helpers) hidden_[each] = true;
    const NodeId first = scaling->nodes.front();
    scalings_.emplace(first, std::move(*scaling));
  }

  void visit(NodeId id) {
    const Node& node = graph_.node(id);
    const bool whole = node.input(0) != kNone && node.output() != kNone;
    if (whole && (node.op == "QuantizeLinear" || node.op == "DynamicQuantizeLinear")) return quantize(id);
    if (whole && node.op == "DequantizeLinear") return dequantize(id);
    if (whole && ours() && node.name().find("_guard") != std::string::npos && !stored_.contains(node.name()) &&
        (node.is("Sum") || node.is("Flatten") || node.is("Reshape")) && !reads_integers(node))
      return pass_guard(node);
    if (!constants_.has(node.output())) return add_step(id);
    if (whole && constants_.root(node.output()) != node.output()) traces_[node.output()] = traces_[node.input(0)];
  }

  bool reads_integers(const Node& node) const {
    const DataType type = graph_.value(node.input(0)).type;
    return type != DataType::undefined && !is_float(type);
  }

  /// A guard changes no value. It is named after the node that it stands before or behind.
  void pass_guard(const Node& guard) {
    const Trace& from = traces_[guard.output()] = traces_[guard.input(0)];
    if (from.step != kNoIndex &&
        guard.name().starts_with(graph_.node(reading_.steps[from.step].node).name() + "_guard"))
      hand_on(guard.input(0), guard.output());
  }

  /// `to` is the same tensor as `from`, under the name that users know.
  void hand_on(ValueId from, ValueId to) {
    traces_[to] = traces_[from];
    if (traces_[to].step != kNoIndex) reading_.shown[traces_[to].source] = to;
  }

  void pass_site(ValueId from, ValueId to, std::size_t site, bool codes) {
    Trace& result = traces_[to] = traces_[from];
    result.site = result.grid = site;
    result.codes = codes;
    if (!graph_.value(to).is_output()) return;
    reading_.plan.sites[site].feeds_output = true;
    if (result.step != kNoIndex && !graph_.value(reading_.shown[result.source]).is_output())
      reading_.shown[result.source] = to;
  }

  std::size_t add_site(NodeId id, ValueId value, ValueId scale, const Tensor& zero_point, DataType type,
                       Spread spread) {
    const std::size_t index = reading_.plan.sites.size();
    const Tensor scales = scales_in(graph_, constants_, scale);
    Quantizer quantizer = quantizer_from(type, scales, zero_point, spread, blocks_);
    const Tensor stored = constants_.stored(value);
    if (constants_.has(value)) quantizer.kind = type == DataType::int32 ? QuantizerKind::bias : QuantizerKind::weight;
    if (quantizer.axis < 0) quantizer.axis += static_cast<int>(graph_.value(value).rank().value_or(0));
    quantizer.sites = {index};
    reading_.plan.quantizers.push_back(std::move(quantizer));
    reading_.plan.sites.push_back({.quantizer = index});
    reading_.parts.push_back({id, is_float(stored.type()) ? Tensor() : stored, scales,
                              constants_.has(scale) ? constants_.root(scale) : scale, zero_point.defined()});
    site_values_.push_back(value);
    const Trace& from = traces_[value];
    if (from.site != kNoIndex) reading_.plan.sites[from.site].readers.push_back({graph_.node(id).name(), 0});
    if (from.step != kNoIndex && from.site == kNoIndex) reading_.steps[from.step].results.push_back(index);
    return index;
  }

  /// A weight that several nodes dequantize alike is one site.
  std::size_t stored_site(NodeId id, ValueId codes, ValueId scale, const Tensor& zero_point, Spread spread,
                          DataType type = DataType::undefined) {
    const Tensor scales = scales_in(graph_, constants_, scale);
    const auto [earlier, fresh] = stored_sites_.try_emplace(constants_.has(codes) ? constants_.root(codes) : codes, 0);
    if (!fresh && std::ranges::equal(reading_.parts[earlier->second].scale.bytes(), scales.bytes()))
      return earlier->second;
    if (type == DataType::undefined) type = constants_.stored(codes).type();
    if (type == DataType::undefined) type = zero_point.defined() ? zero_point.type() : graph_.value(codes).type;
    return earlier->second = add_site(id, codes, scale, zero_point, type, spread);
  }

  static Spread spread_of(const Node& node) {
    return {static_cast<int>(node.integer("axis", 1)), static_cast<int>(node.integer("block_size", 0))};
  }

  void quantize(NodeId id) {
    const Node& node = graph_.node(id);
    const Tensor zero_point = constants_.stored(node.input(2));
    DataType type = node.input(2) != kNone ? graph_.value(node.input(2)).type : DataType::undefined;
    if (zero_point.defined()) type = zero_point.type();
    if (type == DataType::undefined) type = static_cast<DataType>(node.integer("output_dtype", 0));
    if (bits_of(type) == 0) type = DataType::uint8;
    pass_site(node.input(0), node.output(),
              add_site(id, node.input(0), node.input(1), zero_point, type, spread_of(node)), true);
    for (std::size_t i = 1; i < node.outputs().size(); ++i) {
      if (node.output(i) != kNone) traces_[node.output(i)] = {};
    }
  }

  /// The step that looked the value up in a table of codes, if one did.
  Step* lookup_behind(ValueId id) {
    const std::size_t step = traces_[id].step;
    if (step == kNoIndex) return nullptr;
    const Node& maker = graph_.node(reading_.steps[step].node);
    return maker.is("Gather") && constants_.has(maker.input(0)) ? &reading_.steps[step] : nullptr;
  }

  void give_site(Step& step, int slot, std::size_t site) {
    if (step.inputs[slot].site != kNoIndex) return;
    step.inputs[slot].site = step.inputs[slot].grid = site;
    reading_.plan.sites[site].readers.push_back({graph_.node(step.node).name(), slot});
  }

  void dequantize(NodeId id) {
    const Node& node = graph_.node(id);
    const ValueId codes = node.input(0);
    const Tensor zero_point = constants_.stored(node.input(2));
    if (traces_[codes].codes) return pass_site(codes, node.output(), traces_[codes].grid, false);
    if (Step* lookup = lookup_behind(codes)) {
      const ValueId table = graph_.node(lookup->node).input(0);
      give_site(*lookup, 0, stored_site(id, table, node.input(1), zero_point, spread_of(node)));
      return hand_on(codes, node.output());
    }
    pass_site(codes, node.output(), stored_site(id, codes, node.input(1), zero_point, spread_of(node)), false);
  }

  /// Of scales that broadcast over the codes.
  Spread broadcast_spread(ValueId codes, ValueId scale) const {
    const Tensor stored = constants_.stored(codes), scales = constants_.stored(scale);
    const Shape& shape = scales.shape();
    const auto is_long = [](std::int64_t size) { return size > 1; };
    if (std::ranges::count_if(shape, is_long) > 1)
      return {1, static_cast<int>(stored.size() / std::max<std::size_t>(scales.size(), 1))};
    const auto from_end = shape.end() - std::ranges::find_if(shape, is_long);
    return {static_cast<int>(std::max<std::ptrdiff_t>(std::ssize(stored.shape()) - from_end, 0))};
  }

  void scale(const Scaling& scaling) {
    const NodeId id = scaling.nodes.back();
    const ValueId from = scaling.codes, to = graph_.node(id).output();
    const auto site_of = [&](ValueId codes, ValueId zero_point, bool first_axis) {
      return stored_site(id, codes, scaling.scale, constants_.stored(zero_point),
                         first_axis ? Spread{} : broadcast_spread(codes, scaling.scale));
    };
    if (constants_.has(from)) return pass_site(from, to, site_of(from, scaling.zero_point, false), false);
    hand_on(from, to);
    if (traces_[from].step == kNoIndex) return;
    Step& step = reading_.steps[traces_[from].step];
    const Node& maker = graph_.node(step.node);
    if (scaling.packed_bits > 0) {
      const int block = static_cast<int>(constants_.stored(maker.input(0)).shape()[2]) * 8 / scaling.packed_bits;
      return give_site(
          step, 0,
          packed_site(id, {maker.input(0), scaling.scale, scaling.zero_point}, scaling.packed_bits, {1, block}));
    }
    if (maker.is("Gather")) return give_site(step, 0, site_of(maker.input(0), scaling.zero_point, false));
    if (constants_.has(maker.input(1)) && step.inputs[1].site == kNoIndex)
      give_site(step, 1, site_of(maker.input(1), maker.input(3), maker.is("ConvInteger")));
  }

  /// Of unsigned codes, with their scales and zero points, packed into rows of bytes.
  std::size_t packed_site(NodeId id, std::array<ValueId, 3> parts, std::int64_t bits, Spread spread) {
    const auto [codes, scale, zero_point] = parts;
    const Tensor stored = constants_.stored(codes);
    const std::int64_t rows = stored.shape().empty() ? 1 : stored.shape()[0];
    const Tensor points =
        unpacked_zero_points(constants_.stored(zero_point), bits, rows, constants_.stored(scale).size());
    const DataType type = bits == 8 ? DataType::uint8 : bits == 2 ? DataType::uint2 : DataType::uint4;
    const std::size_t fresh = reading_.parts.size();
    const std::size_t site = stored_site(id, codes, scale, points, spread, type);
    // A product's rows are the columns of its weight.
    if (site == fresh && spread.axis == 0) transpose_blocks(reading_.plan.quantizers[site], rows);
    return site;
  }

  std::size_t operand_site(NodeId id, Slots slots) {
    const Node& node = graph_.node(id);
    const ValueId codes = node.input(slots.codes), scale = node.input(slots.scale);
    const ValueId zero_point = input(node, slots.zero_point);
    Spread spread{node.op.ends_with("Conv") || node.integer("transB", 0) != 0 ? 0 : -1,
                  static_cast<int>(node.integer("block_size", 0))};
    if (spread.block_size > 0) {
      spread.axis = node.op == "MatMulNBits" ? 0 : static_cast<int>(node.integer("quantize_axis", 1));
      if (constants_.stored(codes).type() == DataType::uint8)
        return packed_site(id, {codes, scale, zero_point}, node.integer("bits", 4), spread);
    }
    return stored_site(id, codes, scale, constants_.stored(zero_point), spread);
  }

  /// Its scale is not stored: it is the product of the input's and the weight's.
  void add_implied_bias(Step& step, int slot) {
    const ValueId codes = graph_.node(step.node).input(slot);
    const std::size_t data = step.inputs[step.data[0]].grid, weight = step.inputs[step.data[1]].grid;
    if (!constants_.has(codes) || data == kNoIndex || weight == kNoIndex) return;
    std::vector<Quantizer>& quantizers = reading_.plan.quantizers;
    if (quantizers[data].scales.empty()) return;
    std::vector<float> scales = quantizers[weight].scales;
    for (float& scale : scales) scale *= quantizers[data].scales[0];
    const std::size_t site = add_site(step.node, codes, kNone, {}, DataType::int32, {});
    reading_.parts[site].scale = Tensor::of({std::ssize(scales)}, scales);
    quantizers[site] = quantizer_from(DataType::int32, reading_.parts[site].scale, {}, {}, blocks_);
    quantizers[site].kind = QuantizerKind::bias;
    give_site(step, slot, site);
  }

  void read_integer_operator(Step& step, const IntegerForm& form) {
    const Node& node = graph_.node(step.node);
    step.data.clear();
    for (const Slots slots : form.operands) {
      if (input(node, slots.codes) == kNone) continue;
      step.data.push_back(slots.codes);
      if (input(node, slots.scale) != kNone && step.inputs[slots.codes].grid == kNoIndex)
        give_site(step, slots.codes, operand_site(step.node, slots));
    }
    if (input(node, form.bias) != kNone && step.data.size() == 2) add_implied_bias(step, form.bias);
    if (input(node, form.result.scale) == kNone || node.output() == kNone) return;
    const Tensor zero_point = constants_.stored(node.input(form.result.zero_point));
    const DataType type = zero_point.defined() ? zero_point.type() : DataType::uint8;
    pass_site(node.output(), node.output(),
              add_site(step.node, node.output(), node.input(form.result.scale), zero_point, type, {}), true);
  }

  void add_step(NodeId id) {
    const Node& node = graph_.node(id);
    const std::size_t index = reading_.steps.size();
    Step& step = reading_.steps.emplace_back(Step{.node = id, .data = data_inputs(node), .last = index});
    if (node.is("Conv") || node.is("ConvTranspose") || node.is("LSTM") || node.is("GRU") || node.is("RNN"))
      step.data = {0, 1};
    std::erase_if(step.data, [&](int slot) { return node.input(slot) == kNone; });
    for (const ValueId each : node.inputs()) {
      const Trace& from = step.inputs.emplace_back(trace(each));
      if (from.site == kNoIndex) continue;
      const int slot = static_cast<int>(step.inputs.size()) - 1;
      reading_.plan.sites[from.site].readers.push_back({node.name(), slot});
      if (slot == 2 && from.source == kNone && (node.is("Conv") || node.is("ConvTranspose") || node.is("Gemm")))
        reading_.plan.quantizers[from.site].kind = QuantizerKind::bias;
    }
    const Trace first = trace(node.input(0));
    const bool moves =
        first.source != kNone &&
        (only_moves_values(graph_, node) || (first.codes && !node.is("Cast") && !reads_only_shape(node))) &&
        !integer_form(node) &&
        std::ranges::all_of(step.data, [&](int slot) { return step.inputs[slot].grid != kNoIndex; });
    for (const ValueId output : node.outputs()) {
      if (output != kNone)
        traces_[output] = {output, index, kNoIndex, moves ? first.grid : kNoIndex, moves && first.codes};
    }
    if (const std::optional<IntegerForm> form = integer_form(node)) read_integer_operator(step, *form);
  }

  void name_sites() {
    for (std::size_t site = 0; site < site_values_.size(); ++site) {
      const ValueId value = site_values_[site], source = traces_[value].source;
      const ValueId named = source != kNone         ? reading_.shown[source]
                            : constants_.has(value) ? constants_.root(value)
                                                    : value;
      const Value& shown = graph_.value(named);
      const bool holds_codes = reading_.parts[site].codes.defined() || (traces_[named].codes && !shown.is_output());
      reading_.plan.sites[site].value = holds_codes ? name_before_quantizing(shown.name(), ours()) : shown.name();
    }
  }

  const Graph& graph_;
  const StoredByNode& stored_;
  BlockScales blocks_;
  Reading& reading_;
  std::vector<Trace>& traces_;
  std::vector<NodeId> order_;
  Constants constants_;
  std::vector<bool> hidden_;  // by node: part of a scaling
  std::map<NodeId, Scaling> scalings_;
  std::map<ValueId, std::size_t> stored_sites_;
  std::vector<ValueId> site_values_;
};

}  // namespace

void trace_sites(const Graph& graph, const StoredByNode& stored, BlockScales blocks, Reading& reading) {
  Tracer(graph, stored, blocks, reading).run();
}

}  // namespace octile
