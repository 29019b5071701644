// The time that each range method takes for one tensor.

#include "calibrate/ranges.h"

#include <benchmark/benchmark.h>

#include <cmath>
#include <random>
#include <vector>

namespace octile {
namespace {

const Sketch& heavy_tailed() {
  static const Sketch sketch = [] {
    std::mt19937 random(1);
    std::student_t_distribution<float> draw(6);
    std::vector<float> values(2'000'000);
    for (float& value : values) value = draw(random);
    Sketch result;
    result.add(values);
    return result;
  }();
  return sketch;
}

float silu(float x) { return x / (1 + std::exp(-x)); }

void range(benchmark::State& state, Method method, const RangeSettings& settings = {}) {
  const Sketch& sketch = heavy_tailed();
  while (state.KeepRunning()) benchmark::DoNotOptimize(choose_range(sketch, method, settings));
}
BENCHMARK_CAPTURE(range, percentile, Method::percentile);
BENCHMARK_CAPTURE(range, mse, Method::mse);
BENCHMARK_CAPTURE(range, mse_through_silu, Method::mse, RangeSettings{.effect = silu});
BENCHMARK_CAPTURE(range, entropy, Method::entropy);
BENCHMARK_CAPTURE(range, l2, Method::l2);
BENCHMARK_CAPTURE(range, kld_m0, Method::kld_m0);
BENCHMARK_CAPTURE(range, kld_m1, Method::kld_m1);
BENCHMARK_CAPTURE(range, kld_m2, Method::kld_m2);
BENCHMARK_CAPTURE(range, cdf, Method::cdf);

}  // namespace
}  // namespace octile
