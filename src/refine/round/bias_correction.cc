#include "refine/round/bias_correction.h"

#include <array>
#include <numeric>

#include "base/parallel.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "kernels/quantize.h"
#include "plan/scales.h"

namespace octile {
namespace {

/// The share of a ConvTranspose's taps that reach any one output. 1 for other layers.
float share_of_taps(const Node& node) {
  float share = 1;
  if (!node.is("ConvTranspose")) return share;
  for (const std::int64_t stride : node.get<std::vector<std::int64_t>>("strides")) share /= static_cast<float>(stride);
  return share;
}

/// Repeats each channel's number for each of its taps.
std::vector<float> per_tap(const std::vector<float>& per_channel, std::size_t kernel, float factor) {
  std::vector<float> spread;
  for (const float value : per_channel) spread.insert(spread.end(), kernel, value * factor);
  return spread;
}

float dot_with_error(std::span<const float> weights, std::span<const std::int8_t> codes, float scale,
                     const float* means) {
  constexpr std::size_t kLanes = 8;  // separate sums, so that the compiler may use vectors
  std::array<float, kLanes> sums{};
  std::size_t at = 0;
  for (; at + kLanes <= weights.size(); at += kLanes) {
    for (std::size_t i = 0; i < kLanes; ++i)
      sums[i] += (weights[at + i] - scale * static_cast<float>(codes[at + i])) * means[at + i];
  }
  for (; at < weights.size(); ++at) sums[0] += (weights[at] - scale * static_cast<float>(codes[at])) * means[at];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

Correction round_to_nearest(const Graph& graph, const RoundingTask& task, const AllChannelFacts& channels) {
  const Layer& layer = task.layer;
  const Node& node = graph.node(layer.node);
  const ChannelFacts* input = facts_for_input(graph, layer, channels);
  const bool measured = input != nullptr;
  const float share = share_of_taps(node);
  const std::vector<float> means = measured ? per_tap(input->means, layer.kernel, share) : std::vector<float>();
  std::vector<float> group_variances(layer.groups);
  for (std::size_t c = 0; measured && c < layer.inputs; ++c) {
    group_variances[c * layer.groups / layer.inputs] += input->variances[c] * share * static_cast<float>(layer.kernel);
  }

  const std::vector<float> rows = to_rows(layer, to_floats(*graph.constant(node.input(1))));
  const std::vector<float> scales = task.row_scales();
  const std::size_t width = layer.width();
  std::vector<std::int8_t> codes(rows.size());
  Correction correction{.scales = task.weights.scales};
  for (std::size_t row = 0; row < layer.outputs; ++row) {
    const auto weights = std::span(rows).subspan(row * width, width);
    const auto rounded = std::span(codes).subspan(row * width, width);
    round_to_codes(weights, rounded, scales[row], 0, task.weights.lowest, task.weights.highest);
    if (!measured) continue;
    const std::size_t group = row * layer.groups / layer.outputs;
    if (task.takes_shift)
      correction.bias_shifts.push_back(dot_with_error(weights, rounded, scales[row], &means[group * width]));
    correction.noise.push_back(scales[row] * scales[row] / 12 * group_variances[group]);
  }
  correction.codes = Tensor::of(layer.weight_shape, from_rows(layer, std::move(codes)));
  return correction;
}

}  // namespace

std::vector<float> RoundingTask::row_scales() const {
  return weights.granularity == Granularity::tensor ? std::vector(layer.outputs, weights.scales[0]) : weights.scales;
}

std::vector<RoundingTask> rounding_tasks(const Draft& draft, const Placement& placement, const Target& target) {
  const Graph& graph = draft.graph;
  std::vector<float> input_scales(graph.node_limit());
  for (const PlacedSite& site : placement.sites) {
    if (site.precision == Precision::dynamic) continue;
    const float scale = group_quantizer(draft, target, placement, placement.groups[site.group]).scales[0];
    for (const Use use : site.readers) {
      if (use.input == 0) input_scales[use.node] = scale;
    }
  }
  std::vector<RoundingTask> tasks;
  for (const NodeId id : placement.order) {
    const Choice& choice = placement.nodes[id];
    if (weight_input(graph, id, choice) != 1) continue;
    const Node& node = graph.node(id);
    const float input_scale = choice.precision >= Precision::int8 ? input_scales[id] : 0;
    RoundingTask task{*layer_of(graph, id), weight_quantizer(draft, target, id, choice, input_scale), input_scale};
    const Tensor* bias = graph.constant(node.input(2));
    task.takes_shift = node.is("MatMul")
                           ? bias_after(graph, node).node != kNone
                           : node.get("alpha", 1.0F) == 1 && node.get("beta", 1.0F) == 1 &&
                                 (node.input(2) == kNone || (bias != nullptr && bias->size() == task.layer.outputs));
    const auto earlier = draft.corrections.find(id);
    const bool done = earlier != draft.corrections.end() && earlier->second.scales == task.weights.scales;
    if (task.weights.type == DataType::int8 && !done) tasks.push_back(std::move(task));
  }
  return tasks;
}

void correct_biases(Draft& draft, std::span<const RoundingTask> tasks, const AllChannelFacts& channels, int threads,
                    const Monitor& monitor) {
  std::vector<Correction> corrections(tasks.size());
  parallel_for(tasks.size(), threads, [&](std::size_t index) {
    monitor.check();
    corrections[index] = round_to_nearest(draft.graph, tasks[index], channels);
  });
  for (std::size_t i = 0; i < tasks.size(); ++i) draft.corrections[tasks[i].layer.node] = std::move(corrections[i]);
}

}  // namespace octile
