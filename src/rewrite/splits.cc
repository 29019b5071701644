// Integer kernels keep channels last, where a Split copies a few bytes for each position. Two convolutions write the
// parts where they belong, and each part gets a scale of its own.

#include <algorithm>
#include <map>
#include <numeric>

#include "graph/operators.h"
#include "prepare/edits.h"
#include "rewrite/rewrites.h"

namespace octile::rewrites {
namespace {

// A narrower convolution would leave the kernels' vectors partly empty.
constexpr std::size_t kLeastPart = 16;

/// Repeats the convolution and its activation for `count` of its channels, ending in `output`.
void add_part(Rewriting& model, const std::vector<NodeId>& nodes, std::size_t first, ValueId output,
              const std::string& suffix, const std::string& split) {
  Graph& graph = model.graph;
  std::vector<std::size_t> rows(channel_count(graph, output));
  std::iota(rows.begin(), rows.end(), first);
  std::map<ValueId, ValueId> parts;
  for (const NodeId id : nodes) {
    const Node& node = graph.node(id);
    std::vector<ValueId> inputs = node.inputs();
    for (ValueId& input : inputs) {
      if (parts.contains(input)) {
        input = parts[input];
      } else if (const Tensor* weight = id == nodes.front() ? graph.constant(input) : nullptr) {
        input = graph.add_constant(graph.value(input).name() + suffix, take(*weight, 0, rows));
      }
    }
    const ValueId whole = node.output();
    parts[whole] = id == nodes.back() ? output
                                      : model.value_of_channels(graph.value(whole).name() + suffix,
                                                                channels_of(whole, first, rows.size()));
    std::vector<std::string> origins = names_of(node);
    origins.push_back(split);
    model.add(node.name() + suffix, node.op, inputs, parts[whole], origins, node.attributes);
  }
}

}  // namespace

bool split_convolutions(Rewriting& model) {
  Graph& graph = model.graph;
  bool changed = false;
  for (const NodeId id : model.candidates()) {
    const std::optional<Layer> layer = model.convolution(id);
    if (!layer || layer->groups != 1 || layer->kernel != 1 || graph.constant(graph.node(id).input(0)) != nullptr)
      continue;
    const Chain activation = model.functions_after(graph.node(id).output());
    const NodeId reader = graph.sole_reader(activation.end);
    const Node* split = model.changeable(reader, "Split");
    const auto is_wide = [&](ValueId part) { return channel_count(graph, part) >= kLeastPart; };
    if (split == nullptr || axis_of(graph, *split, 0) != 1 || !std::ranges::all_of(split->outputs(), is_wide)) {
      continue;
    }
    std::vector<NodeId> nodes = activation.nodes;
    nodes.insert(nodes.begin(), id);
    const std::vector<ValueId> outputs = split->outputs();
    const std::string name = split->name();
    graph.remove_node(reader);
    std::size_t first = 0;
    for (std::size_t part = 0; part < outputs.size(); first += channel_count(graph, outputs[part++])) {
      add_part(model, nodes, first, outputs[part], "_part" + std::to_string(part), name);
      model.lineages.push_back({.value = outputs[part],
                                .channels = channels_of(activation.end, first, channel_count(graph, outputs[part]))});
    }
    model.remove(nodes);
    changed = true;
  }
  return changed;
}

}  // namespace octile::rewrites
