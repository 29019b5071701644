#include "refine/round/rounding.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "base/platform/system.h"
#include "graph/convert.h"
#include "refine/round/bias_correction.h"
#include "refine/round/gptq.h"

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

/// Layers that read the same patches, such as an attention block's query, key and value, share a Gram matrix.
using Siblings = std::vector<const RoundingTask*>;

std::vector<Siblings> group_by_patches(const Graph& graph, const std::vector<RoundingTask>& tasks) {
  std::vector<Siblings> groups;
  std::map<std::pair<ValueId, int>, std::size_t> matrices;
  for (const RoundingTask& task : tasks) {
    const Node& node = graph.node(task.layer.node);
    // A shared weight is stored once, so it cannot be rounded for each of its layers.
    if (graph.sole_reader(node.input(1)) == kNone || graph.constant(node.input(0)) != nullptr) continue;
    const std::size_t index =
        task.layer.is_convolution()
            ? groups.size()
            : matrices.try_emplace({node.input(0), task.layer.input_axis}, groups.size()).first->second;
    if (index == groups.size()) groups.emplace_back();
    groups[index].push_back(&task);
  }
  return groups;
}

void run_fitting_pass(const Graph& graph, std::vector<Tap> taps, std::span<const Sample> samples, Turnstile& turnstile,
                      const RefineSettings& settings, Monitor& monitor) {
  Stage stage(monitor, "Measuring layers", samples.size(), "sample");
  {
    const Session session(graph, settings.resources.session, std::move(taps));
    parallel_for(samples.size(), settings.resources.workers, [&](std::size_t sample) {
      const std::shared_ptr<void> finish(nullptr, [&](void*) { turnstile.finish(sample); });
      session.feed(samples[sample], &sample);
      stage.advance();
    });
  }
  platform::trim_heap();
}

std::deque<Gram> gather_grams(const Graph& graph, std::span<const Siblings> batch, std::size_t block,
                              std::vector<Tap> taps, const Allowance& allowance, const RefineSettings& settings,
                              Monitor& monitor) {
  std::deque<Gram> grams;
  Turnstile turnstile(allowance.fit.size(), batch.size());
  for (std::size_t index = 0; index < batch.size(); ++index) {
    const Layer& layer = batch[index].front()->layer;
    const Node& node = graph.node(layer.node);
    // Narrow layers need fewer rows, and could afford more; this many serve both.
    const std::size_t rows =
        std::clamp(32 * layer.width(), allowance.gram_rows / 2, allowance.gram_rows * (layer.width() < 400 ? 2 : 1));
    const std::size_t positions = 1 + rows / allowance.fit.size();
    const bool runs_once = graph.block_of(node.input(0)) == kMainBlock;
    taps.push_back({node.input(0), [&, index, positions, runs_once, gram = &grams.emplace_back(layer, block)](
                                       const Activation& seen, void* context) {
                      const std::size_t sample = *static_cast<const std::size_t*>(context);
                      turnstile.wait(index, sample);
                      gram->add(node, seen.values, seen.shape, positions, gram->rows());
                      if (runs_once) turnstile.pass(index, sample);
                    }});
  }
  run_fitting_pass(graph, std::move(taps), allowance.fit, turnstile, settings, monitor);
  return grams;
}

Correction round_layer(const Graph& graph, const RoundingTask& task, const Gram& gram, bool shifts_biases,
                       const Monitor& monitor) {
  const Layer& layer = task.layer;
  const std::vector<float> scales = task.row_scales();
  const bool shifts = task.takes_shift && shifts_biases;
  Compensated rounded =
      round_compensated(layer, to_rows(layer, to_floats(*graph.constant(graph.node(layer.node).input(1)))),
                        {.scales = scales, .lowest = task.weights.lowest, .highest = task.weights.highest}, gram,
                        task.input_scale * task.input_scale / 12, monitor.stop_token(),
                        shifts ? MeanError::to_bias : MeanError::rounded_off);
  if (!shifts) rounded.bias_shifts.clear();
  return {task.weights.scales, Tensor::of(layer.weight_shape, from_rows(layer, std::move(rounded.codes))),
          std::move(rounded.bias_shifts), std::move(rounded.noise)};
}

std::uint64_t bytes_of(std::span<const Siblings> groups, std::size_t block) {
  std::uint64_t bytes = 0;
  for (const Siblings& group : groups) bytes += Gram::bytes(group.front()->layer, block);
  return bytes;
}

}  // namespace

std::size_t round_weights(Draft& draft, const Allowance& allowance, std::span<const TapRequest> requests,
                          StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor) {
  const Placement placement = place_measured(draft, settings.target);
  std::map<NodeId, Correction> nearest = std::exchange(draft.corrections, {});
  const std::vector<RoundingTask> tasks = rounding_tasks(draft, placement, settings.target);
  draft.corrections = std::move(nearest);
  const std::vector<Siblings> groups = group_by_patches(draft.graph, tasks);

  // Smaller blocks lose less than further passes cost, down to a point.
  constexpr std::size_t kSmallestBlock = 288;
  std::size_t block = allowance.gram_block;
  while (block > kSmallestBlock && bytes_of(groups, block) > allowance.gram_bytes) block /= 2;

  const bool shifts_biases = std::ranges::count(settings.options.without, Refinement::bias_correction) == 0;
  std::vector<Tap> taps = sketching_taps(draft.graph, requests, statistics);
  std::size_t rounded = 0;
  std::mutex mutex;
  for (std::span<const Siblings> rest = groups; !rest.empty();) {
    std::size_t count = 0;
    for (std::uint64_t bytes = 0; count < rest.size() && (count == 0 || bytes < allowance.gram_bytes); ++count)
      bytes += bytes_of(rest.subspan(count, 1), block);
    const std::deque<Gram> grams =
        gather_grams(draft.graph, rest.first(count), block, std::exchange(taps, {}), allowance, settings, monitor);
    Stage stage(monitor, "Rounding", count, "layer");
    parallel_for(count, settings.resources.threads, [&](std::size_t from_end) {
      const std::size_t index = count - 1 - from_end;  // the last layers tend to be the largest
      for (const RoundingTask* task : rest[index]) {
        if (grams[index].rows() < kFewestRows) continue;
        Correction correction = round_layer(draft.graph, *task, grams[index], shifts_biases, monitor);
        const std::lock_guard lock(mutex);
        draft.corrections[task->layer.node] = std::move(correction);
        ++rounded;
      }
      stage.advance();
    });
    rest = rest.subspan(count);
  }
  return rounded;
}

void sketch_again(const Graph& graph, std::span<const Sample> samples, std::span<const TapRequest> requests,
                  StatisticsData& statistics, const RefineSettings& settings, Monitor& monitor) {
  Turnstile unused(samples.size(), 0);
  run_fitting_pass(graph, sketching_taps(graph, requests, statistics), samples, unused, settings, monitor);
}

}  // namespace octile
