#include "refine/equalise/smoothquant.h"

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "emit/emit.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "refine/equalise/strength.h"
#include "refine/spill.h"

namespace octile {
namespace {

/// An added Mul costs time, the more so the less work its readers do for each number, and must gain more for that.
double least_gain_db(const Stream& stream, const Target& target) {
  constexpr double kFolded = 0.5;
  constexpr double kMulOverProduct = 50;
  constexpr double kDbForTime = 15;
  if (!stream.sources.empty() || (target.channel_scaling_is_free && stream.readers.front().is_convolution()))
    return kFolded;
  double products = 0;
  for (const Layer& layer : stream.readers) products += static_cast<double>(layer.outputs);
  return 2 * kFolded + kDbForTime * kMulOverProduct / products;
}

/// The facts of the stream's values that have quantizers. Empty if one lacks them, or has a range that was given.
std::vector<ChannelPair> quantized_values(const Graph& graph, const Stream& stream, const std::vector<bool>& measured,
                                          const AllChannelFacts& channels, const AllChannelFacts& of_part,
                                          const RangeChooser& chooser) {
  const Layer& reader = stream.readers.front();
  std::vector<ChannelPair> all;
  for (const ValueId id : stream.values) {
    const std::string& name = graph.value(id).name();
    if (chooser.is_fixed(name)) return {};
    if (!measured[id] && !stream.sources.empty()) continue;
    const auto facts = channels.find(name);
    if (facts == channels.end() || facts->second.axis != reader.input_axis ||
        facts->second.means.size() != reader.inputs)
      return {};
    const auto part = of_part.find(name);
    if (part == of_part.end() || part->second.means.size() != reader.inputs) return {};
    all.push_back({&facts->second, &part->second});
  }
  return all;
}

Reader reader_of(const Graph& graph, Use use) { return {graph.node(use.node).name(), use.input}; }

/// Takes the offsets back out at the reader's bias. Its weights have their inverse factors already.
ChannelEdit unshift(const Graph& graph, const Layer& layer, const std::vector<float>& offsets) {
  const Node& node = graph.node(layer.node);
  const std::vector<float> rows = to_rows(layer, to_floats(*graph.constant(node.input(1))));
  ChannelEdit edit{{reader_of(graph, node.is("MatMul") ? bias_after(graph, node) : Use{layer.node, 2})},
                   -1,
                   std::vector<float>(layer.outputs, 1)};
  for (std::size_t row = 0; row < layer.outputs; ++row) {
    edit.offsets.push_back(
        static_cast<float>(-std::inner_product(offsets.begin(), offsets.end(), &rows[row * layer.width()], 0.0)));
  }
  return edit;
}

void apply(ChannelEdit edit, Draft& draft) {
  apply_channel_edits(draft.graph, std::span(&edit, 1));
  draft.equalisation.push_back(std::move(edit));
}

void rescale_weights(const Stream& stream, const Rescaling& rescaling, Draft& draft) {
  const Graph& graph = draft.graph;
  for (const Stream::Source& source : stream.sources) {
    apply({{reader_of(graph, source.constant)},
           source.axis,
           rescaling.factors,
           source.is_bias ? rescaling.offsets : std::vector<float>()},
          draft);
  }
  if (stream.sources.empty()) {
    const Layer& first = stream.readers.front();
    ChannelEdit added{.axis = first.is_convolution() ? 1 - static_cast<int>(first.weight_shape.size()) : -1,
                      .factors = rescaling.factors};
    for (const Layer& layer : stream.readers) added.readers.push_back(reader_of(graph, {layer.node, 0}));
    apply(std::move(added), draft);
  }
  std::vector<float> inverse = rescaling.factors;
  for (float& factor : inverse) factor = 1 / factor;
  for (const Layer& layer : stream.readers) {
    apply({{reader_of(graph, {layer.node, 1})}, 1 - layer.weight_axis, inverse}, draft);
    if (!rescaling.offsets.empty()) apply(unshift(graph, layer, rescaling.offsets), draft);
  }
  for (const std::vector<Layer>* layers : {&stream.readers, &stream.writers}) {
    for (const Layer& layer : *layers) {
      draft.extents.erase(layer.node);
      draft.corrections.erase(layer.node);
    }
  }
}

void follow_with_ranges(const Stream& stream, const Rescaling& rescaling, const AllChannelFacts& before,
                        Equalised& result) {
  const Graph& graph = result.draft.graph;
  for (const ValueId id : stream.values) {
    const std::string& old_name = graph.value(id).name();
    const std::string& name =
        stream.sources.empty() ? graph.value(graph.node(stream.readers.front().node).input(0)).name() : old_name;
    const auto facts = before.find(old_name);
    result.changed[name] = old_name;
    result.draft.ranges.erase(name);
    result.channels.erase(name);
    if (facts == before.end() || facts->second.axis != stream.readers.front().input_axis ||
        facts->second.means.size() != rescaling.factors.size())
      continue;
    result.channels[name] = facts->second.edited(rescaling.factors, rescaling.offsets);
    result.draft.ranges[name] = result.channels[name].overall();
  }
}

}  // namespace

Equalised equalise(const Draft& draft, const AllChannelFacts& channels, const AllChannelFacts& of_part,
                   const RefineSettings& settings, const Monitor& monitor) {
  const Graph& graph = draft.graph;
  const Placement placement = place(graph, settings.target, draft.choices);
  std::vector<bool> measured(graph.value_limit());
  for (const Group& group : placement.groups) {
    for (const ValueId id : group.measured) measured[id] = true;
  }
  const std::vector<Stream> streams = find_streams(graph, settings.target, placement);
  std::vector<Rescaling> rescalings(streams.size());
  parallel_for(streams.size(), settings.resources.threads, [&](std::size_t index) {
    monitor.check();
    const std::vector<ChannelPair> quantized =
        quantized_values(graph, streams[index], measured, channels, of_part, settings.chooser);
    if (!quantized.empty())
      rescalings[index] = choose_rescaling(graph, settings.target, streams[index], channels, quantized);
  });

  Equalised result{draft, channels};
  Spiller spiller;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    monitor.check();
    if (!(rescalings[i].gain_db >= least_gain_db(streams[i], settings.target))) continue;
    rescale_weights(streams[i], rescalings[i], result.draft);
    follow_with_ranges(streams[i], rescalings[i], channels, result);
    for (const std::vector<Layer>* layers : {&streams[i].readers, &streams[i].writers}) {
      for (const Layer& layer : *layers)
        spiller.offer(result.draft.graph, result.draft.graph.node(layer.node).input(1));
    }
    ++result.streams;
  }
  result.draft.choices.resize(result.draft.graph.node_limit());
  complete_ranges(result.draft.graph, result.draft.ranges);
  measure_weights(result.draft, settings.resources.threads, monitor);
  return result;
}

}  // namespace octile
