#include <algorithm>

#include "emit/lookup.h"
#include "emit/writer.h"
#include "graph/elementwise.h"
#include "plan/inherited.h"
#include "plan/scales.h"

namespace octile {
namespace {

/// By node and then by input: the last site that lists it.
using LastSites = std::vector<std::map<int, const Site*>>;

/// The value that the site's own quantizer reads. An earlier site of another width may stand in between.
ValueId source_of(const Graph& graph, const Site& site) {
  if (!site.feeds_output && !site.readers.empty()) return value_read(graph, site.readers.front());
  const ValueId id = graph.find_value(site.value);
  if (graph.producer(id) == nullptr) fail_input("the plan names a tensor '{}', which no node writes", site.value);
  return id;
}

/// Drops the clips before `value` that saturating does anyway.
void absorb_clips(Writer& writer, const Site& site, ValueId value) {
  Graph& graph = writer.graph;
  if (site.readers.size() != graph.value(value).uses().size() || site.feeds_output != graph.value(value).is_output())
    return;
  const Range span = span_of(writer.quantizer_of(site));
  while (const Node* clip = graph.producer(value)) {
    const std::optional<Range> bounds = clip_bounds(graph, *clip);
    const ValueId before = clip->input(0);
    if (!bounds || span.low < bounds->low || span.high > bounds->high || !is_integer(writer.precision_of(*clip)))
      return;
    const Node* maker = graph.producer(before);
    if (maker == nullptr || maker->is("DequantizeLinear") || maker->output() != before ||
        graph.sole_reader(before) == kNone)
      return;
    graph.remove_node(graph.value(value).producer());
    graph.set_output(graph.value(before).producer(), 0, value);
  }
}

void add_pair(Writer& writer, const Site& site, BlockId block, ValueId from, ValueId to) {
  Graph& graph = writer.graph;
  const auto [scale, zero_point] = writer.parameters_of(site);
  const ValueId codes = graph.add_value(site.value + "_q", writer.quantizer_of(site).type);
  graph.add_node(block, site.value + "_Q", "QuantizeLinear", {from, scale, zero_point}, {codes});
  graph.add_node(block, site.value + "_DQ", "DequantizeLinear", {codes, scale, zero_point}, {to});
}

/// An integer kernel needs a quantizer straight after it. Rounding on the same grid before a clip too changes nothing.
void round_before_clips(Writer& writer, const Site& site, ValueId value) {
  Graph& graph = writer.graph;
  ValueId result = value;
  const Node* maker = graph.producer(result);
  while (maker != nullptr && clip_bounds(graph, *maker) && is_integer(writer.precision_of(*maker))) {
    result = maker->input(0);
    maker = graph.producer(result);
  }
  const OperatorRule* rule = result != value && maker != nullptr ? writer.target.rule_for(*maker) : nullptr;
  if (rule == nullptr || rule->ending != Ending::integer || !is_integer(writer.precision_of(*maker))) return;
  add_pair(writer, site, maker->block(), graph.detach_producer(result, site.value + "_unclipped"), result);
}

/// Whether the model came with the site's very quantizer there, in the block where it is needed.
bool is_there_already(const Writer& writer, const Site& site, ValueId value, BlockId block) {
  const Graph& graph = writer.graph;
  const std::optional<Quantizer> present = inherited_quantizer(graph, value);
  const NodeId reader = graph.sole_reader(value);
  return present && same_grid(*present, writer.quantizer_of(site)) && graph.block_of(value) == block &&
         (reader == kNone || graph.node(reader).block() == block);
}

/// A quantizer fuses only within a block, so it goes beside an integer layer in a body that reads an outer value. The
/// site of an outer layer's integer output lists that reader too, but comes earlier and stays beside its writer.
BlockId block_for(const Writer& writer, const Site& site, ValueId from, const LastSites& last_sites) {
  const Graph& graph = writer.graph;
  if (graph.block_limit() == 1 || site.feeds_output || site.readers.empty()) return graph.block_of(from);
  const BlockId block = graph.node(node_named(graph, site.readers.front().node)).block();
  const bool for_readers = std::ranges::all_of(site.readers, [&](const Reader& reader) {
    const NodeId id = node_named(graph, reader.node);
    return graph.node(id).block() == block && is_integer(writer.precision_of(graph.node(id))) &&
           last_sites[id].at(reader.input) == &site;
  });
  return for_readers ? block : graph.block_of(from);
}

/// Rockchip's compiler gives each tensor one type, so integer nodes must not share a DequantizeLinear with float ones.
void separate_float_readers(Writer& writer, ValueId dequantized) {
  Graph& graph = writer.graph;
  std::vector<Use> integer = graph.value(dequantized).uses();
  const std::size_t floats =
      std::erase_if(integer, [&](Use use) { return !is_integer(writer.precision_of(graph.node(use.node))); });
  if (integer.empty() || (floats == 0 && !graph.value(dequantized).is_output())) return;
  const Node& shared = *graph.producer(dequantized);
  const ValueId own = graph.add_value_like(dequantized, graph.value(dequantized).name() + "_dq");
  graph.add_node(shared.block(), shared.name(), shared.op, shared.inputs(), {own});
  for (const Use use : integer) graph.set_input(use.node, use.input, own);
}

void write_pair(Writer& writer, const Site& site, const LastSites& last_sites) {
  Graph& graph = writer.graph;
  ValueId from = source_of(graph, site);
  if (writer.target.absorbs_clips) absorb_clips(writer, site, from);
  if (writer.target.rewrites_eagerly || writer.target.fully_integer) round_before_clips(writer, site, from);
  const BlockId block = block_for(writer, site, from, last_sites);
  if (is_there_already(writer, site, from, block)) return;
  ValueId to = from;
  if (site.feeds_output) {
    from = graph.detach_producer(to, site.value + "_float");
  } else {
    to = graph.add_value_like(from, site.value + "_dq");
    for (const Reader& reader : site.readers) redirect(graph, reader, to);
  }
  add_pair(writer, site, block, from, to);
  if (writer.target.fully_integer) separate_float_readers(writer, to);
}

}  // namespace

void write_activation_sites(Writer& writer) {
  const auto is_pair = [&](const Site& site) {
    return writer.quantizer_of(site).kind == QuantizerKind::activation && !writer.quantizer_of(site).dynamic;
  };
  LastSites last_sites(writer.graph.node_limit());
  for (const Site& site : writer.plan.sites) {
    if (!is_pair(site) || writer.graph.block_limit() == 1) continue;
    for (const Reader& reader : site.readers) last_sites[node_named(writer.graph, reader.node)][reader.input] = &site;
  }
  for (const Site& site : writer.plan.sites) {
    if (is_pair(site)) write_pair(writer, site, last_sites);
  }
}

}  // namespace octile
