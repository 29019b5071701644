#include "calibrate/budget.h"

#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "base/platform/system.h"
#include "base/text.h"
#include "graph/order.h"
#include "plan/sizes.h"

namespace octile {
namespace {

constexpr std::uint64_t kMegabyte = 1'000'000;
// The program and ONNX Runtime, with the code of the kernels that a model uses, and the statistics' scratch space.
constexpr std::uint64_t kProcessBytes = 60 * kMegabyte;
// The graphs, the runtime's kernel and tap for a node, and its quantizers.
constexpr double kNodeBytes = 40'000;
// The runtime packs one copy of the weights; the quantized ones and their packed form come later.
constexpr double kWeightCopies = 1.3;
// It reorders those of convolutions, and holds both forms until the model is loaded.
constexpr double kKernelCopies = 2.1;
// One weight at a time is read, copied and rearranged.
constexpr double kLargestWeightCopies = 3;
// Layout copies around taps, the kernels' own buffers and gaps in the arena.
constexpr double kTensorOverhead = 1.9;
// A sample as read and as converted, the next one, and the few that are always kept.
constexpr double kSampleCopies = 7;
constexpr double kSafeShare = 0.8;
// What further workers may add, so that memory stays close to plain inference even where much is free.
constexpr std::uint64_t kWorkerAllowance = 160 * kMegabyte;

double bytes_for_one_run(const Graph& graph, const Sizes& sizes) {
  const auto bytes = [&](ValueId id) { return sizes[id] * std::max(bits_of(graph.value(id).type), 8) / 8; };
  std::vector<std::size_t> reads(graph.value_limit());
  double live = 0;
  for (const ValueId id : graph.inputs()) live += bytes(id);
  const double fed = live;
  double peak = live;
  for (const NodeId id : ordered_nodes(graph)) {
    for (const ValueId output : graph.node(id).outputs()) {
      if (output != kNone) live += bytes(output);
    }
    peak = std::max(peak, live);
    for (const ValueId input : graph.node(id).inputs()) {
      if (graph.producer(input) == nullptr || graph.value(input).is_output()) continue;
      if (++reads[input] == graph.value(input).uses().size()) live -= bytes(input);
    }
  }
  return peak * kTensorOverhead + fed * kSampleCopies;
}

double bytes_for_weights_and_nodes(const Graph& graph) {
  double held = 0, largest = 0, all = 0;
  for (ValueId id = 0; id < static_cast<ValueId>(graph.value_limit()); ++id) {
    const Value& value = graph.value(id);
    const auto bytes = static_cast<double>(value.constant.bytes().size());
    held += bytes * (value.constant.shape().size() == 4 ? kKernelCopies : kWeightCopies);
    largest = std::max(largest, bytes);
    all += bytes;
  }
  double nodes = 0;
  for (NodeId id = 0; id < static_cast<NodeId>(graph.node_limit()); ++id) nodes += graph.node(id).alive() ? 1 : 0;
  return std::max(held, largest * kLargestWeightCopies + all / 4) + nodes * kNodeBytes;
}

std::uint64_t whole_bytes(double bytes) { return static_cast<std::uint64_t>(std::fmin(bytes, 1e18)); }

}  // namespace

bool has_fixed_inputs(const Graph& graph) {
  return std::ranges::all_of(graph.inputs(), [&](ValueId id) { return graph.value(id).fixed_shape().has_value(); });
}

MemoryNeeds estimate_memory(const Graph& graph, const Sizes& sizes) {
  double outputs = 0;
  for (const ValueId id : graph.outputs()) outputs += sizes[id] * std::max(bits_of(graph.value(id).type), 32) / 8;
  return {kProcessBytes + whole_bytes(bytes_for_weights_and_nodes(graph)),
          whole_bytes(bytes_for_one_run(graph, sizes)) + 1, whole_bytes(outputs), weight_bytes(graph)};
}

std::string needed_text(std::uint64_t bytes) {
  const std::uint64_t step = bytes < 999 * kMegabyte ? kMegabyte : 100 * kMegabyte;
  return size_text((bytes + step - 1) / step * step);
}

void note_short_memory(std::string_view consequence, Monitor& monitor) {
  monitor.note(text("memory was short, so {}. With more free memory or a higher --max-memory, the result would differ",
                    consequence));
}

std::uint64_t allowed_memory(const Options& options) {
  return options.max_memory.value_or(whole_bytes(kSafeShare * static_cast<double>(platform::available_memory())));
}

int allowed_threads(const Options& options) { return options.threads.value_or(platform::usable_cores()); }

Resources choose_resources(const MemoryNeeds& needs, const Options& options, const std::stop_token& stop) {
  const std::uint64_t allowed = allowed_memory(options);
  if (needs.least() > allowed) {
    fail_limit("this model needs about {} of memory{}, but {}. {}, or use smaller samples", needed_text(needs.least()),
               needs.purpose,
               options.max_memory ? "--max-memory is " + size_text(allowed)
                                  : text("only {} is safe to take", size_text(allowed)),
               options.max_memory ? "Raise it" : "Free some");
  }
  Resources resources{.threads = allowed_threads(options), .allowed = allowed};
  const std::uint64_t room = std::min(allowed - needs.least(), std::max(kWorkerAllowance, needs.fixed / 4));
  resources.workers = static_cast<int>(std::min<std::uint64_t>(resources.threads, 1 + room / needs.each_worker));
  resources.spare = allowed - needs.fixed - resources.workers * needs.each_worker;
  // Workers share the session's pool, and each takes part in its own operators.
  resources.session = {
      .threads = resources.threads - resources.workers + 1, .op_libraries = options.op_library, .stop = stop};
  return resources;
}

}  // namespace octile
