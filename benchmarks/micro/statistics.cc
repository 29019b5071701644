// The work behind a tap, on each instruction set.

#include <algorithm>
#include <random>
#include <vector>

#include "calibrate/channels.h"
#include "calibrate/sketch.h"
#include "kernels/compare.h"
#include "kernels/quantize.h"
#include "targets.h"

namespace octile {
namespace {

enum class Kind { normal, relu, relu6, constant };
constexpr std::size_t kValues = std::size_t{64} * 56 * 56;

std::vector<float> values_of(Kind kind, std::size_t count = kValues) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  std::vector<float> values(count);
  for (float& value : values) {
    value = normal(random);
    if (kind == Kind::relu) value = std::max(value, 0.0F);
    if (kind == Kind::relu6) value = std::clamp(8 * value, 0.0F, 6.0F);
    if (kind == Kind::constant) value = 0.447F;
  }
  return values;
}

void sketch(benchmark::State& state, Kind kind, bool histogram) {
  use_target(state);
  const std::vector<float> values = values_of(kind);
  Sketch sketch(histogram);
  while (state.KeepRunning()) sketch.add(values);
  state.counters["value"] = time_for_each(values.size());
}
BENCHMARK_CAPTURE(sketch, normal, Kind::normal, true)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(sketch, relu, Kind::relu, true)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(sketch, relu6, Kind::relu6, true)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(sketch, constant, Kind::constant, true)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(sketch, extremes_only, Kind::relu, false)->ArgsProduct({every_target()});

/// As in a small transformer: each sketch has left the near caches before its next turn.
void many_small_sketches(benchmark::State& state) {
  use_target(state);
  const std::vector<float> values = values_of(Kind::normal, std::size_t{32} * 384);
  Sketch started;
  started.add(values);
  std::vector<Sketch> sketches(200, started);
  while (state.KeepRunning()) {
    for (Sketch& sketch : sketches) sketch.add(values);
  }
  state.counters["value"] = time_for_each(values.size() * sketches.size());
}
BENCHMARK(many_small_sketches)->ArgsProduct({every_target()});

void channels(benchmark::State& state, const Shape& shape, int axis) {
  use_target(state);
  const std::vector<float> values = values_of(Kind::normal, element_count(shape));
  ChannelSketch sketch(axis);
  while (state.KeepRunning()) sketch.add(values, shape);
  state.counters["value"] = time_for_each(values.size());
}
BENCHMARK_CAPTURE(channels, first, Shape{1, 64, 56, 56}, 1)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(channels, first_small, Shape{1, 2048, 7, 7}, 1)->ArgsProduct({every_target()});
BENCHMARK_CAPTURE(channels, last, Shape{1, 32, 384}, -1)->ArgsProduct({every_target()});

template <typename Kernel>
void elementwise(benchmark::State& state, Kernel kernel) {
  use_target(state);
  const std::vector<float> in = values_of(Kind::normal);
  std::vector<float> out(in.size());
  while (state.KeepRunning()) kernel(in, out);
  state.counters["value"] = time_for_each(in.size());
}
BENCHMARK_CAPTURE(elementwise, compare, [](const auto& in, auto& out) { compare_values(in, out); })
    -> ArgsProduct({every_target()});
BENCHMARK_CAPTURE(elementwise, fake_quantize, [](const auto& in, auto& out) {
  fake_quantize(in, out, 0.03F, 128, 0, 255);
}) -> ArgsProduct({every_target()});
BENCHMARK_CAPTURE(elementwise, add_noise, [](const auto& in, auto& out) {
  add_noise(in, out, std::span(in).first(64), kValues / 64, 1);
}) -> ArgsProduct({every_target()});

}  // namespace
}  // namespace octile
