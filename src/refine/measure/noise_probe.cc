#include "refine/measure/noise_probe.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "base/parallel.h"
#include "graph/convert.h"
#include "kernels/divergence.h"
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

/// The squared errors and the powers of the rows of some outputs that have one shape.
struct RowSums {
  std::vector<double> errors, powers;

  /// A shift of a whole row counts for nothing, since norms and softmax take it out.
  void add(const Tensor& expected, const Tensor& actual) {
    const std::size_t width = width_of(expected.shape());
    const std::span<const float> a = expected.values<float>(), b = actual.values<float>();
    const std::vector<float> own = row_powers(a, width);
    errors.resize(own.size());
    powers.resize(own.size());
    for (std::size_t row = 0; row < own.size(); ++row) {
      double sum = 0, squares = 0;
      for (std::size_t i = row * width; i < (row + 1) * width; ++i) {
        const double gap = a[i] - b[i];
        sum += gap;
        squares += gap * gap;
      }
      if (width >= kLeastWidthToCentre) squares -= sum * sum / static_cast<double>(width);
      errors[row] += squares / static_cast<double>(width);
      powers[row] += own[row];
    }
  }

  double relative_error() const {
    double total = 0;
    for (std::size_t row = 0; row < errors.size(); ++row) {
      if (const double share = errors[row] / powers[row]; std::isfinite(share)) total += std::min(share, 1.0);
    }
    return total / static_cast<double>(errors.size());
  }
};

/// Outputs of one shape count together. They are a residual stream and a branch that the next part adds to it.
double worst_error(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
  std::map<Shape, RowSums> sums;
  for (std::size_t i = 0; i < expected.size(); ++i) {
    if (expected[i].type() == DataType::float32 && expected[i].shape() == actual[i].shape() && expected[i].size() > 0)
      sums[expected[i].shape()].add(expected[i], actual[i]);
  }
  double worst = 0;
  for (const auto& entry : sums) worst = std::max(worst, entry.second.relative_error());
  return worst;
}

/// The mean KL divergence between the next tokens' distributions.
double token_error(const std::vector<Tensor>& expected, const std::vector<Tensor>& actual) {
  const std::vector<float> a = to_floats(expected.front()), b = to_floats(actual.front());
  const std::size_t width = width_of(expected.front().shape());
  double nats = 0;
  for (std::size_t at = 0; at < a.size(); at += width) {
    const double own = softmax_divergence(std::span(a).subspan(at, width), std::span(b).subspan(at, width)).nats;
    nats += std::isfinite(own) ? own : 0;
  }
  return a.empty() ? 0 : nats * static_cast<double>(width) / static_cast<double>(a.size());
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
                                std::span<const std::string> stream, Harm harm, const SessionSettings& settings,
                                int workers, const Monitor& monitor) {
  const auto error_of = harm == Harm::to_tokens ? token_error : worst_error;
  std::vector<Tap> taps;
  for (std::size_t index = 0; index < probes.size(); ++index) {
    if (part.producer(probes[index].value) == nullptr) continue;
    const auto rewrite = [index, probes](const Activation& activation, std::span<float> out, void* context) {
      auto* trial = static_cast<Trial*>(context);
      if (trial != nullptr && trial->probe == index) disturb(activation, out, probes[index].pattern, *trial);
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
      const double error = error_of(expected, session.run_borrowed(sample, &trial));
      if (trial.variance > 0) gains[index] += error / trial.variance;
    });
    if (!stream.empty()) exchange += error_of(expected, session.run(with_noise(sample, stream))) / kNoiseShare;
  }
  for (double& gain : gains) gain /= exchange > 0 ? exchange : static_cast<double>(samples.size());
  return gains;
}

}  // namespace octile
