// Hessians and error-compensating rounding, on each instruction set.

#include <algorithm>
#include <random>
#include <vector>

#include "kernels/matrix.h"
#include "refine/round/gptq.h"
#include "targets.h"

namespace octile {
namespace {

constexpr std::size_t kBlock = 576, kPositions = 128, kSamples = 32;

struct Convolution {
  std::int64_t inputs, outputs, kernel, side, groups = 1;
  std::size_t repeats = 1;

  Layer layer() const {
    const auto size = [](std::int64_t value) { return static_cast<std::size_t>(value); };
    return {.weight_shape = {outputs, inputs / groups, kernel, kernel},
            .groups = size(groups),
            .outputs = size(outputs),
            .inputs = size(inputs),
            .kernel = size(kernel * kernel)};
  }
};

/// By their outputs' sides, as if none had a stride.
std::vector<Convolution> resnet50() {
  std::vector<Convolution> layers{{3, 64, 7, 112}};
  std::int64_t inputs = 64, width = 64, side = 56;
  for (const std::size_t blocks : {3, 4, 6, 3}) {
    layers.insert(layers.end(), {{inputs, width, 1, width == 64 ? side : 2 * side},
                                 {inputs, 4 * width, 1, side},
                                 {4 * width, width, 1, side, 1, blocks - 1},
                                 {width, width, 3, side, 1, blocks},
                                 {width, 4 * width, 1, side, 1, blocks}});
    inputs = 4 * width;
    width *= 2;
    side /= 2;
  }
  return layers;
}

std::vector<Convolution> depthwise() { return {{576, 576, 3, 14, 576}}; }

std::span<const float> noise(std::size_t count) {
  static const std::vector<float> values = [] {
    std::mt19937 random(1);
    std::vector<float> drawn(std::size_t{512} * 512 * 9);
    std::ranges::generate(drawn, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
    return drawn;
  }();
  return std::span(values).first(count);
}

Hessian hessian_of(const Convolution& convolution, std::size_t samples) {
  Node node;
  node.attributes["auto_pad"] = "SAME_UPPER";
  const Shape shape{1, convolution.inputs, convolution.side, convolution.side};
  Hessian hessian(convolution.layer(), kBlock);
  for (std::size_t i = 0; i < samples; ++i)
    hessian.add(node, noise(element_count(shape) + i).subspan(i), shape, kPositions, i);
  return hessian;
}

void hessians(benchmark::State& state, const std::vector<Convolution>& layers) {
  use_target(state);
  noise(0);
  while (state.KeepRunning()) {
    for (const Convolution& layer : layers) {
      for (std::size_t i = 0; i < layer.repeats; ++i) benchmark::DoNotOptimize(hessian_of(layer, kSamples));
    }
  }
}
BENCHMARK_CAPTURE(hessians, resnet50, resnet50())->ArgsProduct({every_target()})->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(hessians, depthwise, depthwise())->ArgsProduct({every_target()})->Unit(benchmark::kMillisecond);

void rounding(benchmark::State& state, const std::vector<Convolution>& layers) {
  use_target(state);
  std::vector<Hessian> hessians;
  hessians.reserve(layers.size());
  for (const Convolution& layer : layers) hessians.push_back(hessian_of(layer, 2));
  while (state.KeepRunning()) {
    for (std::size_t i = 0; i < layers.size(); ++i) {
      const Layer layer = layers[i].layer();
      const std::vector<float> scales(layer.outputs, 1.0F / 127);
      for (std::size_t repeat = 0; repeat < layers[i].repeats; ++repeat) {
        benchmark::DoNotOptimize(round_by_gptq(layer, noise(layer.outputs * layer.width()), {scales}, hessians[i], 0));
      }
    }
  }
}
BENCHMARK_CAPTURE(rounding, resnet50, resnet50())->ArgsProduct({every_target()})->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(rounding, depthwise, depthwise())->ArgsProduct({every_target()})->Unit(benchmark::kMillisecond);

void panel_product(benchmark::State& state) {
  use_target(state);
  const AlignedFloats a(kPositions * kPanel, 1), b(a.size(), 1);
  AlignedFloats c(kPanel * kPanel);
  while (state.KeepRunning()) multiply_add(c.data(), 1, {a.data(), 1, kPanel}, b.data(), {kPanel, kPanel, kPositions});
  state.counters["flops"] = {2.0 * kPanel * kPanel * kPositions, benchmark::Counter::kIsIterationInvariantRate};
}
BENCHMARK(panel_product)->ArgsProduct({every_target()});

}  // namespace
}  // namespace octile
