// Calibration without a target.

#include <algorithm>
#include <set>

#include "api/gather.h"
#include "api/statistics_state.h"
#include "base/fail.h"
#include "base/text.h"
#include "calibrate/requests.h"
#include "calibrate/statistics_file.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "options/check.h"

namespace octile {
namespace {

/// The names of the activations that the given operators, or any, read or write in the user's model.
std::set<std::string> table_names(const Graph& original, std::span<const std::string> operators) {
  std::set<std::string> names;
  const auto add = [&](const std::vector<ValueId>& values) {
    for (const ValueId id : values) {
      if (id != kNone && !original.value(id).is_constant()) names.insert(original.value(id).name());
    }
  };
  for (const NodeId id : ordered_nodes(original)) {
    const Node& node = original.node(id);
    if (!operators.empty() && std::ranges::count(operators, node.op) == 0) continue;
    add(node.inputs());
    add(node.outputs());
  }
  return names;
}

/// Taps see only float32, so a 16-bit float is measured on the other side of its Cast.
std::string tapped_name(const Graph& graph, const std::string& name) {
  const ValueId id = graph.find_value(name);
  if (id == kNone || !is_float(graph.value(id).type) || bits_of(graph.value(id).type) != 16) return name;
  const auto is_wide = [&](ValueId other) { return graph.value(other).type == DataType::float32; };
  for (const Use use : graph.value(id).uses()) {
    const Node& reader = graph.node(use.node);
    if (reader.is("Cast") && is_wide(reader.output())) return graph.value(reader.output()).name();
  }
  const Node* maker = graph.producer(id);
  return maker != nullptr && maker->is("Cast") && is_wide(maker->input(0)) ? graph.value(maker->input(0)).name() : name;
}

/// Null unless the value is a float32 that no sample changes.
const Tensor* constant_named(const Job& job, const std::string& name) {
  const Node* maker = job.original.producer(job.original.find_value(name));
  const Tensor* tensor = maker != nullptr && maker->is("Constant") ? maker->find<Tensor>("value") : nullptr;
  if (tensor == nullptr) tensor = job.graph().constant(job.graph().find_value(name));
  return tensor != nullptr && tensor->type() == DataType::float32 ? tensor : nullptr;
}

/// Fusing gives some layers another input, whose channels bias correction then needs.
void add_channels_after_fusing(Job& job, std::vector<TapRequest>& requests) {
  const Stage stage(job.monitor, "Preparing");
  const Prepared fused = prepare(job.graph(), {.session = job.resources.session}, job.monitor);
  std::map<std::string, int> axes;
  for (const TapRequest& request : requests_for_everything(fused.graph)) {
    if (request.channel_axis) axes[fused.graph.value(request.value).name()] = *request.channel_axis;
  }
  for (TapRequest& request : requests) {
    const auto found = axes.find(job.graph().value(request.value).name());
    if (found != axes.end()) request.channel_axis = found->second;
  }
}

StatisticsState gather_shard(Job& job, const Data& data, std::span<const TapRequest> requests, KeepLimits keep) {
  if (requests.empty()) fail_input("'{}' computes no float tensor to calibrate", job.original.facts.label);
  const Shard shard = job.options.shard.value_or(Shard{});
  std::optional<std::size_t> chosen;
  std::string source;
  if (!data.reader) {
    Options whole = job.data_options();
    whole.shard.reset();
    Monitor silent({.stop = job.monitor.stop_token()});
    const std::unique_ptr<Source> all = open_source(data, job.graph(), whole, silent);
    chosen = all->chosen();
    source = all->fingerprint();
  } else if (data.count) {
    chosen = std::min(*data.count, job.options.samples.value_or(kDefaultSamples));
  }

  StatisticsState state;
  if (chosen > 0U && shard.index >= chosen) {
    state.data = {.model = job.fingerprint(), .preprocessing = describe_preprocessing(job.data_options())};
    job.monitor.note(text("shard {}/{} is empty: there are fewer samples than shards", shard.index, shard.count));
  } else {
    Gathered gathered = gather(job, data, requests, keep);
    job.warn_if_over_limit();
    state.data = std::move(gathered.statistics);
    state.available = gathered.available;
  }
  if (chosen && !source.empty()) mark_shard(state.data, source, *chosen, shard);
  state.notes = job.monitor.notes();
  state.files = job.monitor.files();
  state.files->require_unchanged();
  return state;
}

void check_calibration(const Options& options, const Data& data) {
  check_options(options, Command::calibrate);
  if (data.empty()) fail_input("calibration needs samples. Give some with --data");
}

}  // namespace

void keep_table_tensors(const Job& job, std::span<const std::string> operators, StatisticsData& statistics) {
  const std::set<std::string> names = table_names(job.original, operators);
  for (const std::string& name : names) {
    const auto found = statistics.values.find(tapped_name(job.graph(), name));
    if (found != statistics.values.end()) statistics.values.try_emplace(name, found->second);
  }
  std::erase_if(statistics.values, [&](const auto& entry) { return !names.contains(entry.first); });
  for (const std::string& name : names) {
    const Tensor* tensor = statistics.values.contains(name) ? nullptr : constant_named(job, name);
    if (tensor == nullptr) continue;
    Sketch sketch(false);
    sketch.add(to_floats(*tensor));
    statistics.values[name].sketch = std::move(sketch);
  }
}

Statistics calibrate(const ModelSource& model, const Data& data, const Options& options, const Control& control) {
  check_calibration(options, data);
  Job job(model, options, control, false);
  std::vector<TapRequest> requests = requests_for_everything(job.graph());
  add_image_channels(job.graph(), requests);
  add_channels_after_fusing(job, requests);
  return Statistics(std::make_shared<const StatisticsState>(
      gather_shard(job, job.feeds(data, Steps::some), requests, kStoredSamples)));
}

Statistics calibrate_for_table(const ModelSource& model, const Data& data, const TableScope& scope,
                               const Options& options, const Control& control) {
  check_calibration(options, data);
  Job job(model, options, control, false);
  std::set<std::string> names;
  for (const std::string& name : table_names(job.original, scope.operators))
    names.insert(tapped_name(job.graph(), name));
  if (names.empty() && !scope.operators.empty())
    fail_input("'{}' has no operator among {}", job.original.facts.label, listed(scope.operators));
  std::vector<TapRequest> requests;
  for (const TapRequest& request : requests_for_everything(job.graph())) {
    if (names.contains(job.graph().value(request.value).name())) requests.push_back({request.value, scope.histograms});
  }
  StatisticsState state = gather_shard(job, job.feeds(data, Steps::some), requests, {.most = 0, .fewest = 0});
  keep_table_tensors(job, scope.operators, state.data);
  return Statistics(std::make_shared<const StatisticsState>(std::move(state)));
}

}  // namespace octile
