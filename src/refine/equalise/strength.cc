#include "refine/equalise/strength.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/convert.h"

namespace octile {
namespace {

constexpr std::size_t kSampledRows = 32;
// What compensated rounding leaves of the weights' noise.
constexpr double kRoundingLeaves = 0.4;
// Channels narrower than these shares of the median are treated alike. The last form only tames outliers.
constexpr std::array kFloors = {0.125F, 1.0F, 3.0F};

double square(double x) { return x * x; }

/// What the noise at one reader's outputs depends on.
struct ReaderModel {
  ReaderModel(const Graph& graph, const Layer& reader, const ChannelFacts& facts)
      : layer(reader), input(facts), gains(reader.inputs), peaks(reader.inputs) {
    const std::vector<float> rows = to_rows(layer, to_floats(*graph.constant(graph.node(layer.node).input(1))));
    const std::size_t each = layer.inputs / layer.groups;
    const std::size_t stride = layer.groups > 1 ? 1 : std::max<std::size_t>(1, layer.outputs / kSampledRows);
    Row row{0, std::vector<float>(each)};
    for (std::size_t index = 0; index < layer.outputs; ++index) {
      row.first = index * layer.groups / layer.outputs * each;
      const float* weight = &rows[index * layer.width()];
      for (std::size_t c = 0; c < each; ++c) {
        float peak = 0, gain = 0;
        for (const float* end = weight + layer.kernel; weight != end; ++weight) {
          peak = std::max(peak, std::abs(*weight));
          gain += *weight * *weight;
        }
        row.peaks[c] = peak;
        gains[row.first + c] += gain;
        peaks[row.first + c] = std::max(peaks[row.first + c], peak);
      }
      // Only the weights' own noise is judged from a sample of rows. A sparse layer may read a channel in one row
      // alone.
      if (index % stride == 0) samples.push_back(row);
    }
  }

  double weight_noise(const Target& target, const std::vector<float>& factors) const {
    const double limit = layer.is_depthwise() ? target.weights.depthwise_limit : target.weights.limit;
    double noise = 0, all_variance = 0, all_peak = 0;
    for (const Row& row : samples) {
      double peak = 0, variance = 0;
      for (std::size_t c = 0; c < row.peaks.size(); ++c) {
        peak = std::max<double>(peak, row.peaks[c] / factors[row.first + c]);
        variance += input.variances[row.first + c] * square(factors[row.first + c]);
      }
      noise += square(peak) * variance;
      all_variance += variance;
      all_peak = std::max(all_peak, peak);
    }
    if (target.weights.granularity == Granularity::tensor) noise = square(all_peak) * all_variance;
    const double rows_for_each = static_cast<double>(layer.outputs) / static_cast<double>(samples.size());
    return kRoundingLeaves * noise * rows_for_each * static_cast<double>(layer.kernel) / (12 * square(limit));
  }

  struct Row {
    std::size_t first;
    std::vector<float> peaks;
  };
  const Layer& layer;
  const ChannelFacts& input;
  std::vector<double> gains;  // by input channel: the sum of its squared weights
  std::vector<float> peaks;
  std::vector<Row> samples;
};

/// The mean squared error that quantizing adds to each channel, in its original units.
void add_activation_noise(const ChannelFacts& facts, const Rescaling& rescaling, std::vector<double>& noise) {
  const Range all = facts.edited(rescaling.factors, rescaling.offsets).overall();
  for (std::size_t c = 0; c < noise.size(); ++c)
    noise[c] += square((all.high - all.low) / 255 / rescaling.factors[c]) / 12;
}

/// With one scale for a whole weight, a writer's small rows are rounded coarsely.
void add_writer_noise(const Graph& graph, const Target& target, const Layer& writer, const std::vector<float>& extents,
                      const AllChannelFacts& channels, const Rescaling& rescaling, std::vector<double>& noise) {
  const ChannelFacts* input = facts_for_input(graph, writer, channels);
  if (input == nullptr) return;
  const double variance = std::accumulate(input->variances.begin(), input->variances.end(), 0.0) *
                          static_cast<double>(writer.kernel) / static_cast<double>(writer.groups);
  double peak = 0;
  for (std::size_t c = 0; c < noise.size(); ++c) peak = std::max<double>(peak, extents[c] * rescaling.factors[c]);
  for (std::size_t c = 0; c < noise.size(); ++c) {
    noise[c] += kRoundingLeaves * square(peak / target.weights.limit / rescaling.factors[c]) / 12 * variance;
  }
}

std::vector<float> row_extents(const Graph& graph, const Layer& layer) {
  const std::vector<float> rows = to_rows(layer, to_floats(*graph.constant(graph.node(layer.node).input(1))));
  std::vector<float> extents(layer.outputs);
  for (std::size_t i = 0; i < rows.size(); ++i)
    extents[i / layer.width()] = std::max(extents[i / layer.width()], std::abs(rows[i]));
  return extents;
}

/// Raises each to a share of the median, or of the largest if most are zero.
void lift_smallest(std::vector<float>& values, float share) {
  std::vector<float> sorted = values;
  std::ranges::sort(sorted);
  const float least = std::max({sorted[sorted.size() / 2] * share, sorted.back() / 1024, 1e-20F});
  for (float& value : values) value = std::max(value, least);
}

std::vector<Rescaling> candidates(const std::vector<ChannelPair>& quantized, std::vector<float> peaks, bool shift,
                                  float floor) {
  const std::size_t count = peaks.size();
  std::vector<float> reaches(count), middles(count);
  for (const ChannelPair& facts : quantized) {
    for (std::size_t c = 0; c < count; ++c) {
      const Range range = facts.part->extremes[c];
      if (shift) middles[c] = (range.low + range.high) / 2;
      reaches[c] = std::max({reaches[c], range.high - middles[c], middles[c] - range.low});
    }
  }
  lift_smallest(reaches, floor);
  lift_smallest(peaks, kFloors[0]);
  const float widest = std::ranges::max(reaches);
  std::vector<Rescaling> all;
  for (const float strength : {0.3F, 0.55F, 0.8F, 1.0F}) {
    // The second form also evens out the weights' columns, as SmoothQuant does.
    for (const float weight_strength : {0.0F, 1 - strength}) {
      Rescaling& rescaling = all.emplace_back();
      float reach = 0;
      for (std::size_t c = 0; c < count; ++c) {
        rescaling.factors.push_back(std::pow(widest / reaches[c], strength) * std::pow(peaks[c], weight_strength));
        reach = std::max(reach, reaches[c] * rescaling.factors[c]);
      }
      for (std::size_t c = 0; c < count; ++c) {
        rescaling.factors[c] *= widest / reach;
        if (shift) rescaling.offsets.push_back(-middles[c] * rescaling.factors[c]);
      }
    }
  }
  return all;
}

}  // namespace

Rescaling choose_rescaling(const Graph& graph, const Target& target, const Stream& stream,
                           const AllChannelFacts& channels, const std::vector<ChannelPair>& quantized) {
  const std::size_t count = stream.readers.front().inputs;
  std::vector<ReaderModel> readers;
  std::vector<float> peaks(count);
  for (const Layer& layer : stream.readers) {
    const ChannelFacts* input = facts_for_input(graph, layer, channels);
    if (input == nullptr) continue;
    std::ranges::transform(peaks, readers.emplace_back(graph, layer, *input).peaks, peaks.begin(),
                           [](float a, float b) { return std::max(a, b); });
  }
  std::vector<std::vector<float>> writer_extents;
  if (target.weights.granularity == Granularity::tensor) {
    for (const Layer& writer : stream.writers) writer_extents.push_back(row_extents(graph, writer));
  }

  const auto noise_of = [&](const Rescaling& rescaling) {
    std::vector<double> noise(count);
    for (const ChannelPair& facts : quantized) add_activation_noise(*facts.all, rescaling, noise);
    for (std::size_t i = 0; i < writer_extents.size(); ++i)
      add_writer_noise(graph, target, stream.writers[i], writer_extents[i], channels, rescaling, noise);
    // A reader of a residual stream sees, on average, half of the quantizers along it.
    const double seen = quantized.size() > 1 ? 0.5 : 1;
    double total = 0;
    for (const ReaderModel& reader : readers) {
      const double signal =
          std::inner_product(reader.gains.begin(), reader.gains.end(), reader.input.variances.begin(), 1e-30);
      total += (seen * std::inner_product(noise.begin(), noise.end(), reader.gains.begin(), 0.0) +
                reader.weight_noise(target, rescaling.factors)) /
               signal;
    }
    return total;
  };

  Rescaling best{std::vector<float>(count, 1)};
  const double before = noise_of(best);
  for (const bool shift : {false, true}) {
    if (shift && !stream.can_shift) continue;
    for (const float floor : kFloors) {
      for (Rescaling& candidate : candidates(quantized, peaks, shift, floor)) {
        candidate.gain_db = 10 * std::log10(before / noise_of(candidate));
        if (candidate.gain_db > best.gain_db) best = std::move(candidate);
      }
    }
  }
  return best;
}

}  // namespace octile
