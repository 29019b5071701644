// Runs the fitting samples through the whole model to gather each layer's Hessian, then rounds its weights by GPTQ.

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "graph/convert.h"
#include "refine/round/bias_correction.h"
#include "refine/round/gptq.h"
#include "refine/steps.h"

namespace octile {
namespace {

// With fewer patches than this, covariances are mostly chance.
constexpr std::size_t kFewestRows = 16;

/// Lets runs that go side by side pass each tap in the order of their samples, so that floating-point sums do not
/// depend on timing.
class Turnstile {
 public:
  Turnstile(std::size_t samples, std::size_t taps) : finished_(samples), passed_(taps, std::vector<bool>(samples)) {}

  void wait(std::size_t tap, std::size_t sample) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] {
      for (std::size_t earlier = 0; earlier < sample; ++earlier) {
        if (!finished_[earlier] && !passed_[tap][earlier]) return false;
      }
      return true;
    });
  }
  void pass(std::size_t tap, std::size_t sample) { mark(passed_[tap], sample); }
  void finish(std::size_t sample) { mark(finished_, sample); }

 private:
  void mark(std::vector<bool>& marks, std::size_t sample) {
    const std::lock_guard lock(mutex_);
    marks[sample] = true;
    changed_.notify_all();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<bool> finished_;
  std::vector<std::vector<bool>> passed_;
};

/// Layers that read the same patches, such as an attention block's query, key and value, share a Hessian.
using Siblings = std::vector<const RoundingTask*>;

std::vector<Siblings> group_by_patches(const Graph& graph, const std::vector<RoundingTask>& tasks) {
  std::vector<Siblings> groups;
  std::map<std::pair<ValueId, int>, std::size_t> matrices;
  for (const RoundingTask& task : tasks) {
    const Node& node = graph.node(task.layer.node);
    // A shared weight is stored once, so it cannot be rounded for each of its layers.
    if (!owns_weight(graph, node) || graph.constant(node.input(0)) != nullptr) continue;
    const std::size_t index =
        task.layer.is_convolution()
            ? groups.size()
            : matrices.try_emplace({node.input(0), task.layer.input_axis}, groups.size()).first->second;
    if (index == groups.size()) groups.emplace_back();
    groups[index].push_back(&task);
  }
  return groups;
}

std::deque<Hessian> gather_hessians(const Graph& graph, std::span<const Siblings> batch, std::size_t block,
                                    std::vector<Tap> taps, const Evidence& evidence) {
  const std::span<const Sample> samples = evidence.samples.fit;
  const std::size_t usual_rows = evidence.recipe.budget.hessian_rows;
  std::deque<Hessian> hessians;
  Turnstile turnstile(samples.size(), batch.size());
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const Layer& layer = batch[index].front()->layer;
    const Node& node = graph.node(layer.node);
    // Narrow layers need fewer rows, and could afford more; this many serve both.
    const std::size_t rows = std::clamp(32 * layer.width(), usual_rows / 2, usual_rows * (layer.width() < 400 ? 2 : 1));
    const std::size_t positions = 1 + rows / samples.size();
    const bool runs_once = graph.block_of(node.input(0)) == kMainBlock;
    taps.push_back({node.input(0), [&, index, positions, runs_once, hessian = &hessians.emplace_back(layer, block)](
                                       const Activation& seen, void* context) {
                      const std::size_t sample = *static_cast<const std::size_t*>(context);
                      turnstile.wait(index, sample);
                      hessian->add(node, seen.values, seen.shape, positions, hessian->rows());
                      if (runs_once) turnstile.pass(index, sample);
                    }});
  }
  evidence.run_with_taps(graph, std::move(taps), samples, [&](std::size_t sample) { turnstile.finish(sample); });
  return hessians;
}

Rounded round_layer(const Graph& graph, const RoundingTask& task, const Hessian& hessian, const Monitor& monitor) {
  const Layer& layer = task.layer;
  const std::vector<float> scales = task.row_scales();
  const bool shifts = task.takes_shift;
  GptqResult rounded = round_by_gptq(layer, to_rows(layer, to_floats(*graph.constant(graph.node(layer.node).input(1)))),
                                     {.scales = scales, .lowest = task.weights.lowest, .highest = task.weights.highest},
                                     hessian, task.input_scale * task.input_scale / 12, monitor.stop_token(),
                                     shifts ? MeanError::to_bias : MeanError::rounded_off);
  if (!shifts) rounded.bias_shifts.clear();
  return {task.weights, Tensor::of(layer.weight_shape, from_rows(layer, std::move(rounded.codes))),
          std::move(rounded.bias_shifts), std::move(rounded.noise)};
}

/// GPTQ makes up for rounding better than for clipping, so 4-bit scales are tried wider too, and each channel keeps its
/// best.
Rounded round_with_best_scales(const Graph& graph, const RoundingTask& task, const Hessian& hessian,
                               const Monitor& monitor) {
  const Layer& layer = task.layer;
  Rounded best = round_layer(graph, task, hessian, monitor);
  const auto rows_of = [&](const Tensor& codes) {
    return to_rows(layer, std::vector(codes.values<std::int8_t>().begin(), codes.values<std::int8_t>().end()));
  };
  std::vector<std::int8_t> codes = rows_of(best.codes);
  for (const float factor : {1.1F, 1.22F, 1.4F}) {
    RoundingTask wider = task;
    for (float& scale : wider.weights.scales) scale *= factor;
    const Rounded tried = round_layer(graph, wider, hessian, monitor);
    const std::vector<std::int8_t> tried_codes = rows_of(tried.codes);
    for (std::size_t row = 0; row < layer.outputs; ++row) {
      if (tried.noise[row] >= best.noise[row]) continue;
      best.noise[row] = tried.noise[row];
      best.quantizer.scales[row] = tried.quantizer.scales[row];
      if (task.takes_shift) best.bias_shifts[row] = tried.bias_shifts[row];
      std::copy_n(&tried_codes[row * layer.width()], layer.width(), &codes[row * layer.width()]);
    }
  }
  best.codes = Tensor::of(layer.weight_shape, from_rows(layer, std::move(codes)));
  return best;
}

std::uint64_t bytes_of(std::span<const Siblings> groups, std::size_t block) {
  std::uint64_t bytes = 0;
  for (const Siblings& group : groups) bytes += Hessian::bytes(group.front()->layer, block);
  return bytes;
}

}  // namespace

Outcomes steps::gptq(Draft& draft, Evidence& evidence) {
  const std::vector<RoundingTask> tasks =
      rounding_tasks(draft, spare_unmeasured(draft, evidence.target), evidence.target,
                     evidence.recipe.allows(Refinement::bias_correction));
  const std::vector<Siblings> groups = group_by_patches(draft.graph, tasks);
  const std::uint64_t most_bytes = evidence.allowance.hessian_bytes;
  // Smaller blocks lose less than further passes cost, down to a point.
  constexpr std::size_t kSmallBlock = 288, kSmallestBlock = 72, kMostPasses = 2;
  std::size_t block = evidence.recipe.budget.hessian_block;
  while (block > kSmallestBlock && bytes_of(groups, block) > most_bytes * (block > kSmallBlock ? 1 : kMostPasses))
    block /= 2;
  if (block < evidence.recipe.budget.hessian_block &&
      bytes_of(groups, 2 * block) <= evidence.recipe.budget.hessian_bytes)
    note_short_memory("GPTQ worked on smaller blocks", evidence.monitor);

  std::atomic<std::size_t> layers = 0;
  for (std::span<const Siblings> rest = groups; !rest.empty();) {
    std::size_t count = 0;
    for (std::uint64_t bytes = 0; count < rest.size() && (count == 0 || bytes < most_bytes); ++count)
      bytes += bytes_of(rest.subspan(count, 1), block);
    // The first pass also serves to calibrate again what equalising changed.
    std::vector<Tap> taps = sketching_taps(draft.graph, evidence.take_stale_values(draft), evidence.statistics);
    const std::deque<Hessian> hessians =
        gather_hessians(draft.graph, rest.first(count), block, std::move(taps), evidence);
    Stage stage(evidence.monitor, "Rounding", count, "layer");
    parallel_for(count, evidence.resources.threads, [&](std::size_t from_end) {
      const std::size_t index = count - 1 - from_end;  // the last layers tend to be the largest
      for (const RoundingTask* task : rest[index]) {
        if (hessians[index].rows() < kFewestRows) continue;
        Weight& weight = *draft.weight_of(task->layer.node);
        const bool searches = task->weights.type == DataType::int4 &&
                              task->weights.granularity == Granularity::channel && !evidence.target.power_of_two;
        weight.rounded =
            (searches ? round_with_best_scales : round_layer)(draft.graph, *task, hessians[index], evidence.monitor);
        if (searches) weight.narrow_scales = weight.rounded->quantizer.scales;
        ++layers;
      }
      stage.advance();
    });
    rest = rest.subspan(count);
  }
  return layers == 0 ? Outcomes() : outcome(Refinement::rounding, "GPTQ in " + counted(layers, "layer"));
}

}  // namespace octile
