#include "verify/compare/clipping.h"

#include <algorithm>
#include <cmath>

#include "graph/convert.h"
#include "graph/order.h"

namespace octile {
namespace {

constexpr std::size_t kBins = 64;
constexpr std::size_t kChunk = 16384;

const Tensor* constant_of(const Graph& graph, ValueId id) {
  const Node* maker = graph.producer(id);
  return maker != nullptr && maker->is("Constant") ? maker->find<Tensor>("value") : graph.constant(id);
}

std::optional<Range> codes_of(DataType type) {
  if (type == DataType::float8e4m3fn) return Range{-448, 448};
  const auto count = static_cast<float>(1 << std::min(bits_of(type), 16));
  if (type == DataType::uint4 || type == DataType::uint8 || type == DataType::uint16) return Range{0, count - 1};
  if (type == DataType::int4 || type == DataType::int8 || type == DataType::int16)
    return Range{-count / 2, count / 2 - 1};
  return std::nullopt;
}

struct Grid {
  Range span;
  float step = 0;
};

std::optional<Grid> grid_of(const Graph& graph, const Node& quantize) {
  const Tensor* scale = constant_of(graph, quantize.input(1));
  const Tensor* zero_point = constant_of(graph, quantize.input(2));
  if (scale == nullptr || scale->size() != 1) return std::nullopt;
  if (quantize.input(2) != kNone && (zero_point == nullptr || zero_point->size() != 1)) return std::nullopt;
  const auto named = static_cast<DataType>(quantize.integer("output_dtype", 0));
  const DataType plain = named == DataType::undefined ? DataType::uint8 : named;
  const std::optional<Range> codes = codes_of(zero_point != nullptr ? zero_point->type() : plain);
  if (!codes) return std::nullopt;
  const float step = to_floats(*scale)[0];
  const float zero = zero_point != nullptr ? to_floats(*zero_point)[0] : 0;
  const float one_end = (codes->low - zero) * step;
  const float other_end = (codes->high - zero) * step;
  return Grid{{std::min(one_end, other_end), std::max(one_end, other_end)}, std::abs(step)};
}

}  // namespace

std::vector<std::uint64_t> equal_bins(const Sketch& sketch) {
  const Range seen = sketch.extremes();
  const double width = (static_cast<double>(seen.high) - seen.low) / kBins;
  std::vector<std::uint64_t> counts(kBins);
  const auto add = [&](double value, std::uint64_t count) {
    const double place = width > 0 ? (value - seen.low) / width : 0;
    counts[static_cast<std::size_t>(std::clamp<double>(place, 0, kBins - 1))] += count;
  };
  add(0, sketch.zeros());
  for (const Sketch::Bin& bin : sketch.bins()) add((static_cast<double>(bin.low) + bin.high) / 2, bin.count);
  return counts;
}

ClippingWatch::ClippingWatch(const Graph& quantized, const Matching& matching) {
  std::unordered_map<ValueId, Watched*> by_value;
  for (const NodeId id : ordered_nodes(quantized)) {
    const Node& node = quantized.node(id);
    const ValueId input = node.input(0);
    if (node.op != "QuantizeLinear" || input == kNone || constant_of(quantized, input) != nullptr) continue;
    const std::optional<Grid> grid = grid_of(quantized, node);
    if (!grid || constant_of(quantized, node.input(1))->type() != DataType::float32) continue;
    Watched*& watched = by_value[input];
    if (watched == nullptr) watched = &watched_.emplace_back(Watched{input, std::nullopt, Sketch(), {}});
    if (const auto clip = matching.dropped_clips.find(input); clip != matching.dropped_clips.end())
      watched->dropped_clip = clip->second;
    watched->counters.push_back({.result = {node.name(), quantized.value(input).name(), grid->span},
                                 .kept = {grid->span.low - grid->step / 2, grid->span.high + grid->step / 2}});
  }
}

void ClippingWatch::observe(Watched& watched, std::span<const float> values) {
  std::vector<float> clamped;
  for (std::size_t at = 0; at < values.size(); at += kChunk) {
    std::span<const float> chunk = values.subspan(at, std::min(kChunk, values.size() - at));
    if (const std::optional<Range> clip = watched.dropped_clip) {
      clamped.assign(chunk.begin(), chunk.end());
      for (float& value : clamped) value = std::min(std::max(value, clip->low), clip->high);
      chunk = clamped;
    }
    watched.sketch.add(chunk);
    for (Counter& counter : watched.counters) {
      const Range kept = counter.kept;
      counter.outside += std::ranges::count_if(chunk, [kept](float x) { return x < kept.low || x > kept.high; });
    }
  }
}

std::vector<Tap> ClippingWatch::taps() {
  std::vector<Tap> taps;
  for (Watched& watched : watched_) {
    taps.push_back(
        {.value = watched.value, .observe = [&watched](const Activation& in, void*) { observe(watched, in.values); }});
  }
  return taps;
}

std::vector<Clipping> ClippingWatch::results() const {
  std::vector<Clipping> results;
  for (const Watched& watched : watched_) {
    const std::uint64_t values = watched.sketch.count() + watched.sketch.non_finite();
    if (values == 0) continue;
    for (const Counter& counter : watched.counters) {
      Clipping& result = results.emplace_back(counter.result);
      result.seen = watched.sketch.extremes();
      result.clipped = static_cast<double>(counter.outside) / static_cast<double>(values);
      result.histogram = equal_bins(watched.sketch);
    }
  }
  return results;
}

}  // namespace octile
