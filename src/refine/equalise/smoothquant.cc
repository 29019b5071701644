// Evens out the ranges of an activation's channels wherever a model of the noise expects a gain. Across layers that is
// cross-layer equalisation (https://arxiv.org/abs/1906.04721), and at a norm it is SmoothQuant
// (https://arxiv.org/abs/2211.10438), with a shift as well. The changed values get min-max ranges.

#include <algorithm>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "emit/emit.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "graph/spill.h"
#include "refine/equalise/strength.h"
#include "refine/steps.h"

namespace octile {
namespace {

/// Whether the factors fold into constants, here or in the target's runtime, so that no Mul is left to run.
bool is_free_to_scale(const Stream& stream, const Target& target) {
  return !stream.sources.empty() || (target.channel_scaling_is_free && stream.readers.front().is_convolution());
}

/// An added Mul costs time, the more so the less work its readers do for each number, and must gain more for that.
double least_gain_db(const Stream& stream, const Target& target) {
  constexpr double kFolded = 0.5;
  constexpr double kMulOverProduct = 50;
  constexpr double kDbForTime = 15;
  if (is_free_to_scale(stream, target)) return kFolded;
  double products = 0;
  for (const Layer& layer : stream.readers) {
    // Each number meets the taps of one group's outputs.
    products += static_cast<double>(layer.outputs * layer.kernel) / static_cast<double>(layer.groups);
  }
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
}

/// The rescaled weights must be measured and rounded again. Once they add up, they move to files, so that memory
/// holds weights once, as it does for those that are mapped from the model.
void renew_weights(const std::vector<Layer>& layers, std::uint64_t& held, Draft& draft) {
  constexpr std::uint64_t kMostHeld = 16'000'000, kLeastSpilled = 1'000'000;
  for (const Layer& layer : layers) {
    if (Weight* weight = draft.weight_of(layer.node)) {
      weight->extents.clear();
      weight->narrow_scales.clear();
      weight->rounded.reset();
    }
    const ValueId id = draft.graph.node(layer.node).input(1);
    const Tensor& tensor = draft.graph.value(id).constant;
    held += tensor.bytes().size();
    if (held > kMostHeld && tensor.bytes().size() >= kLeastSpilled) draft.graph.set_constant(id, spilled(tensor));
  }
}

void follow_with_ranges(const Stream& stream, const Rescaling& rescaling, const AllChannelFacts& before, Draft& draft) {
  const Graph& graph = draft.graph;
  for (const ValueId id : stream.values) {
    const std::string& old_name = graph.value(id).name();
    const std::string& name =
        stream.sources.empty() ? graph.value(graph.node(stream.readers.front().node).input(0)).name() : old_name;
    const auto facts = before.find(old_name);
    draft.equalised[name] = old_name;
    draft.ranges.erase(name);
    draft.channels.erase(name);
    if (facts == before.end() || facts->second.axis != stream.readers.front().input_axis ||
        facts->second.means.size() != rescaling.factors.size())
      continue;
    draft.channels[name] = facts->second.edited(rescaling.factors, rescaling.offsets);
    draft.ranges[name] = draft.channels[name].overall();
  }
}

/// The channels' facts again, over some of the fitting samples.
AllChannelFacts channels_of_part(const Draft& draft, const std::vector<Stream>& streams, const Evidence& evidence) {
  constexpr std::size_t kMostSamples = 8;
  std::vector<TapRequest> requests;
  for (const Stream& stream : streams) {
    for (const ValueId id : stream.values) {
      const auto facts = draft.channels.find(draft.graph.value(id).name());
      if (facts != draft.channels.end()) requests.push_back({id, false, facts->second.axis});
    }
  }
  if (requests.empty()) return {};
  const std::span<const Sample> fit = evidence.samples.fit;
  const std::size_t count =
      std::clamp<std::size_t>(std::min(evidence.statistics.runs / 4, fit.size() / 2), 1, kMostSamples);
  StatisticsData part;
  evidence.run_with_taps(draft.graph, sketching_taps(draft.graph, requests, part), fit.first(count));
  return channel_facts(part);
}

/// Factors come from the facts of a part of the samples, and their gain from those of all.
std::vector<Rescaling> choose_rescalings(const Draft& draft, const Placement& placement,
                                         std::span<const Stream> streams, const AllChannelFacts& of_part,
                                         const Evidence& evidence) {
  const Stage stage(evidence.monitor, "Equalising");
  std::vector<bool> measured(draft.graph.value_limit());
  for (const Group& group : placement.groups) {
    for (const ValueId id : group.measured) measured[id] = true;
  }
  std::vector<Rescaling> rescalings(streams.size());
  parallel_for(streams.size(), evidence.resources.threads, [&](std::size_t index) {
    evidence.monitor.check();
    const std::vector<ChannelPair> quantized =
        quantized_values(draft.graph, streams[index], measured, draft.channels, of_part, evidence.chooser);
    if (!quantized.empty())
      rescalings[index] = choose_rescaling(draft.graph, evidence.target, streams[index], draft.channels, quantized);
  });
  return rescalings;
}

/// A Mul before a convolution is seldom worth its time. Those that would not be even with factors that fit all the
/// samples are left out, which often spares the pass over a part.
std::vector<Stream> promising_streams(const Draft& draft, const Placement& placement, const Evidence& evidence) {
  std::vector<Stream> streams = find_streams(draft.graph, evidence.target, placement);
  const auto doubtful = std::ranges::stable_partition(streams, [&](const Stream& stream) {
    return is_free_to_scale(stream, evidence.target) || !stream.readers.front().is_convolution();
  });
  const std::vector<Rescaling> best = choose_rescalings(draft, placement, doubtful, draft.channels, evidence);
  std::vector<Stream> promising(streams.begin(), doubtful.begin());
  for (std::size_t i = 0; i < best.size(); ++i) {
    const Stream& stream = std::span(doubtful)[i];
    if (best[i].gain_db >= least_gain_db(stream, evidence.target)) promising.push_back(stream);
  }
  return promising;
}

/// Leaves the changed weights unrounded.
Outcomes equalise(Draft& draft, const Evidence& evidence) {
  // With fewer, a channel that happens to be quiet is scaled up and then clips, which no trial on those samples shows.
  constexpr std::size_t kFewestSamples = 4;
  if (evidence.statistics.samples < kFewestSamples) return {};
  const Placement placement = place(draft.graph, evidence.target, draft.choices);
  const std::vector<Stream> streams = promising_streams(draft, placement, evidence);
  const std::vector<Rescaling> rescalings =
      choose_rescalings(draft, placement, streams, channels_of_part(draft, streams, evidence), evidence);
  const Stage stage(evidence.monitor, "Equalising");
  const AllChannelFacts channels = draft.channels;
  std::size_t count = 0;
  std::uint64_t held = 0;
  for (std::size_t i = 0; i < streams.size(); ++i) {
    evidence.monitor.check();
    if (!(rescalings[i].gain_db >= least_gain_db(streams[i], evidence.target))) continue;
    rescale_weights(streams[i], rescalings[i], draft);
    follow_with_ranges(streams[i], rescalings[i], channels, draft);
    renew_weights(streams[i].readers, held, draft);
    renew_weights(streams[i].writers, held, draft);
    ++count;
  }
  if (count == 0) return {};
  complete_ranges(draft.graph, draft.ranges);
  return outcome(Refinement::equalisation, "evening out the channels in " + counted(count, "place"));
}

}  // namespace

Outcomes steps::smoothquant(Draft& draft, Evidence& evidence) {
  Outcomes outcomes = equalise(draft, evidence);
  if (outcomes) round_the_rest(draft, evidence);
  return outcomes;
}

Outcomes steps::smoothquant_and_gptq(Draft& draft, Evidence& evidence) {
  Outcomes outcomes = equalise(draft, evidence);
  if (!outcomes) return {};
  measure_weights(draft, evidence.resources.threads, evidence.monitor);
  if (const Outcomes rounded = gptq(draft, evidence)) {
    outcomes->push_back(rounded->front());
    outcomes->back().detail.insert(0, "equalisation and ");
  }
  round_the_rest(draft, evidence);
  return outcomes;
}

}  // namespace octile
