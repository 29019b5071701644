// Rounds weights to the nearest codes, and shifts each bias by the mean error that this leaves in the layer's output.
// That error follows from the means of the input's channels (https://arxiv.org/abs/1906.04721).

#include "refine/round/bias_correction.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>

#include "base/parallel.h"
#include "base/text.h"
#include "format/nearest.h"
#include "graph/convert.h"
#include "graph/operators.h"
#include "plan/scales.h"
#include "refine/round/stored_weights.h"
#include "refine/steps.h"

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

Rounded round_and_correct(const Graph& graph, const RoundingTask& task, const AllChannelFacts& channels) {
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
  round_to_nearest(rows, width, grid_of(task.weights), std::as_writable_bytes(std::span(codes)));
  Rounded correction{task.weights};
  for (std::size_t row = 0; measured && row < layer.outputs; ++row) {
    const auto weights = std::span(rows).subspan(row * width, width);
    const auto rounded = std::span(codes).subspan(row * width, width);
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

std::vector<RoundingTask> rounding_tasks(const Draft& draft, const Placement& placement, const Target& target,
                                         bool shifts_biases) {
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
    const Weight* weight = draft.weight_of(id);
    if (weight == nullptr || weight->format || weight->readers.front().input != 1 || !draft.is_quantized(*weight))
      continue;
    const Node& node = graph.node(id);
    const float input_scale = choice.precision >= Precision::int8 ? input_scales[id] : 0;
    RoundingTask task{*layer_of(graph, id), weight_quantizer(draft, target, id, input_scale), input_scale};
    const Tensor* bias = graph.constant(node.input(2));
    task.takes_shift = node.is("MatMul")
                           ? bias_after(graph, node).node != kNone
                           : node.get("alpha", 1.0F) == 1 && node.get("beta", 1.0F) == 1 &&
                                 (node.input(2) == kNone || (bias != nullptr && bias->size() == task.layer.outputs));
    task.takes_shift = task.takes_shift && shifts_biases;
    if (task.weights.type != DataType::float8e4m3fn) tasks.push_back(std::move(task));
  }
  return tasks;
}

namespace {

/// Whether any needed it.
bool round_kernel_weights(Draft& draft, const Evidence& evidence) {
  const Stage stage(evidence.monitor, "Rounding");
  const int threads = evidence.resources.threads;
  const Placement placement = spare_unmeasured(draft, evidence.target);
  measure_weights(draft, threads, evidence.monitor);
  const std::vector<RoundingTask> tasks =
      rounding_tasks(draft, placement, evidence.target, evidence.recipe.allows(Refinement::bias_correction));
  std::atomic<bool> any = false;
  parallel_for(tasks.size(), threads, [&](std::size_t from_end) {
    evidence.monitor.check();
    const RoundingTask& task = tasks[tasks.size() - 1 - from_end];  // the last layers tend to be the largest
    std::optional<Rounded>& rounded = draft.weight_of(task.layer.node)->rounded;
    if (rounded && rounded->quantizer.scales == task.weights.scales) return;
    rounded = round_and_correct(draft.graph, task, draft.channels);
    any = true;
  });
  return any;
}

}  // namespace

Outcomes steps::round_the_rest(Draft& draft, Evidence& evidence) {
  const auto is_for_kernel = [](const Weight& weight) { return !weight.format; };
  const bool for_kernels = !evidence.recipe.goal.weights_only() || std::ranges::any_of(draft.weights, is_for_kernel);
  const bool rounded = for_kernels && round_kernel_weights(draft, evidence);
  round_stored_weights(draft, evidence);
  return rounded || !std::ranges::all_of(draft.weights, is_for_kernel) ? kChangedQuietly : Outcomes();
}

Outcomes steps::correct_biases(Draft& draft, Evidence& evidence) {
  round_the_rest(draft, evidence);
  const auto shifted = std::ranges::count_if(
      draft.weights, [](const Weight& weight) { return weight.rounded && !weight.rounded->bias_shifts.empty(); });
  return shifted > 0 ? outcome(Refinement::bias_correction, counted(shifted, "layer")) : kChangedQuietly;
}

}  // namespace octile
