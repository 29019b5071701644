#include "refine/measure/noise_probe.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/parallel.h"
#include "kernels/quantize.h"

namespace octile {
namespace {

// Of a usual row's power: about what 4 bits add, and little enough for the model to answer in proportion.
constexpr double kNoiseShare = 0.0025;
constexpr std::size_t kLeastWidthToCentre = 16;

/// One run, with noise in one probe's value.
struct Trial {
  std::size_t probe = 0;
  double variance = 0;  ///< of the noise that was added
};

std::size_t width_of(std::span<const std::int64_t> shape) {
  return shape.empty() ? 1 : static_cast<std::size_t>(std::max<std::int64_t>(shape.back(), 1));
}

/// The mean square of each row.
std::vector<float> row_powers(std::span<const float> values, std::size_t width) {
  std::vector<float> powers;
  for (const float* row = values.data(); row != values.data() + values.size(); row += width) {
    const float power = std::transform_reduce(row, row + width, row, 0.0F) / static_cast<float>(width);
    powers.push_back(std::isfinite(power) ? power : 0);
  }
  return powers;
}

void disturb(const Activation& activation, std::span<float> out, std::span<const float> pattern, Trial& trial) {
  const std::size_t width = width_of(activation.shape);
  if (trial.variance == 0) {
    std::vector<float> powers = row_powers(activation.values, width);
    const auto middle = powers.begin() + (std::ssize(powers) / 2);
    std::ranges::nth_element(powers, middle);
    trial.variance = kNoiseShare * *middle;
  }
  const double mean = std::accumulate(pattern.begin(), pattern.end(), 0.0) / static_cast<double>(width);
  std::vector<float> sigmas(width);
  for (std::size_t i = 0; i < width; ++i)
    sigmas[i] =
        static_cast<float>(std::sqrt(trial.variance * (pattern.size() == width && mean > 0 ? pattern[i] / mean : 1)));
  add_noise(activation.values, out, sigmas, 1, trial.probe);
}

/// A shift of a whole row counts for nothing, since norms and softmax take it out.
double relative_error(const Tensor& expected, const Tensor& actual) {
  if (expected.type() != DataType::float32 || expected.shape() != actual.shape() || expected.size() == 0) return 0;
  const std::size_t width = width_of(expected.shape());
  const std::span<const float> a = expected.values<float>(), b = actual.values<float>();
  const std::vector<float> powers = row_powers(a, width);
  double total = 0;
  for (std::size_t row = 0; row < powers.size(); ++row) {
    double sum = 0, squares = 0;
    for (std::size_t i = row * width; i < (row + 1) * width; ++i) {
      const double gap = a[i] - b[i];
      sum += gap;
      squares += gap * gap;
    }
    if (width >= kLeastWidthToCentre) squares -= sum * sum / static_cast<double>(width);
    const double share = squares / static_cast<double>(width) / powers[row];
    if (std::isfinite(share)) total += std::min(share, 1.0);
  }
  return total / static_cast<double>(powers.size());
}

double worst_error(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
  double worst = 0;
  for (std::size_t i = 0; i < expected.size(); ++i) worst = std::max(worst, relative_error(expected[i], actual[i]));
  return worst;
}

Sample with_noise(Sample sample, std::span<const std::string> names) {
  for (const std::string& name : names) {
    Tensor& tensor = sample.at(name);
    if (tensor.type() != DataType::float32 || tensor.size() == 0) continue;
    const std::size_t width = width_of(tensor.shape());
    std::vector<float> sigmas = row_powers(tensor.values<float>(), width);
    for (float& sigma : sigmas) sigma = static_cast<float>(std::sqrt(kNoiseShare * sigma));
    Tensor noisy = Tensor::allocate(DataType::float32, tensor.shape());
    add_noise(tensor.values<float>(), noisy.writable<float>(), sigmas, width, name.size());
    tensor = noisy;
  }
  return sample;
}

}  // namespace

std::vector<double> noise_gains(const Graph& part, std::span<const Probe> probes, std::span<const Sample> samples,
                                std::span<const std::string> stream, const SessionSettings& settings, int workers,
                                const Monitor& monitor) {
  std::vector<Tap> taps;
  for (std::size_t index = 0; index < probes.size(); ++index) {
    if (part.producer(probes[index].value) == nullptr) continue;
    const auto rewrite = [index, probes](const Activation& activation, std::span<float> out, void* context) {
      auto* trial = static_cast<Trial*>(context);
      if (trial == nullptr || trial->probe != index || out.empty()) {
        std::ranges::copy(activation.values, out.begin());
      } else {
        disturb(activation, out, probes[index].pattern, *trial);
      }
    };
    taps.push_back({.value = probes[index].value, .rewrite = rewrite});
  }
  const Session session(part, settings, std::move(taps));
  std::vector<double> gains(probes.size());
  double exchange = 0;
  for (const Sample& sample : samples) {
    const std::vector<Tensor> expected = session.run(sample);
    parallel_for(probes.size(), workers, [&](std::size_t index) {
      monitor.check();
      Trial trial{index};
      const double error = worst_error(expected, session.run(sample, &trial));
      if (trial.variance > 0) gains[index] += error / trial.variance;
    });
    if (!stream.empty()) exchange += worst_error(expected, session.run(with_noise(sample, stream))) / kNoiseShare;
  }
  for (double& gain : gains) gain /= exchange > 0 ? exchange : static_cast<double>(samples.size());
  return gains;
}

}  // namespace octile
