#include "octile/kv_scales.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "calibrate/budget.h"
#include "data/source.h"
#include "data/tokens/decoder.h"
#include "feed/feeds.h"
#include "folder/layout.h"
#include "graph/convert.h"
#include "graph/order.h"
#include "io/onnx.h"
#include "options/check.h"
#include "verify/in_parts.h"

namespace octile {
namespace {

/// Rotary embedding turns pairs of a key's channels by an angle that grows with the position.
struct Rotation {
  std::size_t pairs = 0;
  bool interleaved = false;
};

Rotation rotation_in(const Graph& model, std::size_t head_size) {
  Rotation found;
  for (const NodeId id : ordered_nodes(model)) {
    const Node& node = model.node(id);
    if (node.is("Sin")) found.pairs = head_size / 2;
    const bool fused = node.op == "GroupQueryAttention" && node.integer("do_rotary", 0) != 0;
    if (!fused && node.op != "RotaryEmbedding") continue;
    const Tensor* cosines = model.constant(node.input(fused ? 7 : 2));
    return {cosines != nullptr ? std::min<std::size_t>(cosines->shape().back(), head_size / 2) : head_size / 2,
            node.integer(fused ? "rotary_interleaved" : "interleaved", 0) != 0};
  }
  return found;
}

/// Raises each channel's extent to what it reaches in the cache, or could reach at any other position.
void widen_extents(const Tensor& cache, Rotation rotation, std::vector<float>& extents) {
  const auto heads = static_cast<std::size_t>(cache.shape()[1]), tokens = static_cast<std::size_t>(cache.shape()[2]);
  const auto size = static_cast<std::size_t>(cache.shape()[3]);
  std::vector<float> values = to_floats(cache);
  extents.resize(heads * size);
  for (std::size_t row = 0; row < values.size() / size; ++row) {
    float* vector = &values[row * size];
    for (std::size_t pair = 0; pair < rotation.pairs; ++pair) {
      float& first = vector[rotation.interleaved ? 2 * pair : pair];
      float& second = vector[rotation.interleaved ? (2 * pair) + 1 : pair + rotation.pairs];
      first = second = std::hypot(first, second);
    }
    float* own = &extents[row / tokens % heads * size];
    for (std::size_t i = 0; i < size; ++i)
      own[i] = std::isfinite(vector[i]) ? std::max(own[i], std::abs(vector[i])) : own[i];
  }
}

std::vector<float> scales_for(std::vector<float> extents, bool per_tensor) {
  constexpr float kLargestCode = 127, kLeastExtent = 1e-6F;
  if (per_tensor) extents = {std::ranges::max(extents)};
  for (float& extent : extents) extent = std::max(extent, kLeastExtent) / kLargestCode;
  return extents;
}

struct CacheOutput {
  int layer = 0;
  bool is_key = false;
  std::vector<float> extents;
};

/// Leaves the model only the outputs of its cache.
std::vector<CacheOutput> keep_cache_outputs(Graph& model) {
  std::vector<CacheOutput> caches;
  std::vector<ValueId> outputs;
  for (const ValueId id : model.outputs()) {
    const std::string key = cache_key(model.value(id).name());
    const std::size_t digit = key.find_first_of("0123456789");
    if (digit == std::string::npos ||
        (key.find("key") == std::string::npos) == (key.find("value") == std::string::npos))
      continue;
    CacheOutput& cache = caches.emplace_back(CacheOutput{.is_key = key.find("key") != std::string::npos});
    std::from_chars(&key[digit], key.data() + key.size(), cache.layer);
    outputs.push_back(id);
  }
  if (caches.empty())
    fail_input("'{}' has no outputs such as present.0.key and present.0.value. Export it with a cache",
               model.facts.label);
  model.set_outputs(kMainBlock, std::move(outputs));
  remove_unused(model);
  return caches;
}

ModelSource decoder_in(const ModelSource& model, Monitor& monitor) {
  std::error_code absent;
  if (!std::filesystem::is_directory(model.path, absent)) return model;
  const FolderLayout layout(model.path, Variants::left_out, monitor);
  if (layout.models.size() > 1) fail_input("'{}' holds several models. Name the decoder's file", utf8(model.path));
  return layout.models.front().path;
}

}  // namespace

KvScales kv_scales(const ModelSource& model, const Data& data, bool per_tensor, const Options& options,
                   const Control& control) {
  constexpr std::size_t kSamplesAtOnce = 8;
  check_options(options, Command::kv_scales);
  if (data.empty()) fail_input("the scales are measured on samples. Give some text with --data");
  Monitor monitor(control);
  const ModelSource source = decoder_in(model, monitor);
  const Graph whole = read_onnx(source, monitor);
  Graph graph = whole;
  std::vector<CacheOutput> caches = keep_cache_outputs(graph);
  const SessionSettings session{
      .threads = allowed_threads(options), .op_libraries = options.op_library, .stop = control.stop};
  const std::unique_ptr<Source> samples = open_source(
      feeds_for(data, {whole, source.path, options, session, monitor}, Steps::none), whole, options, monitor);
  KvScales scales;
  Stage stage(monitor, "Measuring the cache", samples->chosen().value_or(0), "sample");
  Monitor silent({.stop = control.stop});
  for (std::vector<Sample> feeds;; feeds.clear()) {
    for (std::optional<Item> item; feeds.size() < kSamplesAtOnce && (item = samples->next());)
      std::ranges::move(item->load(), std::back_inserter(feeds));
    if (feeds.empty()) break;
    for (const Outputs& outputs : run_in_parts(graph, feeds, Backend(), session, silent).outputs) {
      for (std::size_t i = 0; i < caches.size(); ++i) {
        const Shape& shape = outputs[i].shape();
        if (shape.size() != 4 || outputs[i].size() == 0 || !is_float(outputs[i].type()))
          fail_input("'{}' is no float cache of shape [batch, heads, tokens, size]. Give the float model",
                     graph.value(graph.outputs()[i]).name());
        widen_extents(outputs[i], caches[i].is_key ? rotation_in(graph, shape[3]) : Rotation(), caches[i].extents);
      }
    }
    scales.samples += feeds.size();
    stage.advance(feeds.size());
  }
  if (scales.samples == 0) fail_input("the data holds no sample that could be read. Give --data at least one");
  std::ranges::stable_sort(caches, {}, &CacheOutput::layer);
  for (const CacheOutput& cache : caches) {
    if (cache.is_key) scales.layers.push_back(cache.layer);
    (cache.is_key ? scales.keys : scales.values).push_back(scales_for(cache.extents, per_tensor));
  }
  if (std::ranges::adjacent_find(scales.layers) != scales.layers.end() || scales.keys.size() != scales.values.size())
    fail_input("'{}' has other caches than one key and one value for each layer, which the builder does not take",
               whole.facts.label);
  scales.notes = monitor.notes();
  return scales;
}

void save_kv_scales(const KvScales& scales, const std::filesystem::path& path) {
  // The builder converts scales to other types by the ratio of its own divisors, which for int8 is this.
  constexpr int kBuildersDivisor = 128;
  const nlohmann::json json = {{"scales", {{"k_scales", scales.keys}, {"v_scales", scales.values}}},
                               {"layer_ids", scales.layers},
                               {"qmax", kBuildersDivisor}};
  write_file(path, json.dump() + "\n");
}

}  // namespace octile
