#include "judge/fidelity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "graph/convert.h"
#include "kernels/divergence.h"

namespace octile {
namespace {

constexpr int kDeepestJoin = 8;
// Fewer columns than this are features, not a vocabulary.
constexpr std::int64_t kSmallestVocabulary = 8192;

std::vector<OutputPart> parts_of_concat(const Graph& graph, const Node& concat, int axis, int output_axis) {
  std::vector<OutputPart> parts;
  std::int64_t first = 0;
  for (const ValueId input : concat.inputs()) {
    const Value& value = graph.value(input);
    if (!value.shape || !(*value.shape)[axis].known()) return {};
    parts.push_back({value.name(), output_axis, first, (*value.shape)[axis].size});
    first += parts.back().count;
  }
  return parts;
}

double ratio(const ErrorSums& sums) { return std::pow(10.0, -decibels(sums.signal, sums.noise) / 10); }

}  // namespace

double decibels(double signal, double noise) {
  if (noise == 0) return kUnchangedDb;
  return std::clamp(10 * std::log10(signal / noise), -kUnchangedDb, kUnchangedDb);
}

// Follows an output back through transposes, reshapes and joins. The innermost join that still shows as an axis of
// the output is the one that sets unlike things side by side.
std::vector<OutputPart> joined_parts(const Graph& graph, ValueId output) {
  ValueId at = output;
  std::vector<int> output_axes(graph.value(at).rank().value_or(0));  // of each axis at this point, or -1
  std::iota(output_axes.begin(), output_axes.end(), 0);
  std::vector<OutputPart> parts;
  for (int depth = 0; depth < kDeepestJoin && graph.producer(at) != nullptr && !output_axes.empty(); ++depth) {
    const Node& node = *graph.producer(at);
    const ValueId from = node.input(0);
    if (from == kNone || !graph.value(from).shape || !graph.value(at).shape) break;
    const Dimensions& before = *graph.value(from).shape;
    const Dimensions& after = *graph.value(at).shape;
    std::vector<int> axes(before.size(), -1);
    const auto order = node.get<std::vector<std::int64_t>>("perm");
    if (node.is("Concat")) {
      const auto axis = static_cast<int>((node.integer("axis", 0) + std::ssize(after)) % std::ssize(after));
      const auto found =
          output_axes[axis] < 0 ? std::vector<OutputPart>() : parts_of_concat(graph, node, axis, output_axes[axis]);
      if (found.size() > 1) parts = found;
      axes = output_axes;
      axes[axis] = -1;
    } else if (node.is("Transpose") && order.size() == axes.size()) {
      for (std::size_t i = 0; i < order.size(); ++i) axes[order[i]] = output_axes[i];
    } else if (node.is("Reshape")) {
      for (std::size_t i = 0; i < std::min(before.size(), after.size()) && before[i] == after[i]; ++i)
        axes[i] = output_axes[i];
    } else {
      break;
    }
    output_axes = std::move(axes);
    at = from;
  }
  return parts;
}

std::vector<ErrorSums> compare_parts(std::span<const OutputPart> parts, const Tensor& reference,
                                     const Tensor& measured) {
  if (parts.empty() || reference.size() == 0) return {};
  const Shape& shape = reference.shape();
  const OutputPart& last = parts.back();
  if (last.axis >= std::ssize(shape) || shape[last.axis] != last.first + last.count) return {};
  const std::size_t inner = element_count(std::span(shape).subspan(last.axis + 1));
  const std::size_t stride = inner * shape[last.axis];
  const float* expected = reference.values<float>().data();
  const float* got = measured.values<float>().data();
  std::vector<ErrorSums> sums(parts.size());
  // A part's short runs are gathered to fill the kernel's vectors, a few rows at a time so that they stay in the cache.
  constexpr std::size_t kGatheredValues = 4096;
  const std::size_t block = stride * std::max<std::size_t>(kGatheredValues / stride, 1);
  std::array<float, kGatheredValues> a{}, b{};
  for (std::size_t first = 0; first < reference.size(); first += block) {
    const std::size_t end = std::min(first + block, reference.size());
    for (std::size_t p = 0; p < parts.size(); ++p) {
      const std::size_t start = first + (parts[p].first * inner), run = parts[p].count * inner;
      if (block == stride) {
        sums[p] += compare_values({expected + start, run}, {got + start, run});
        continue;
      }
      std::size_t count = 0;
      for (std::size_t at = start; at < end; at += stride, count += run) {
        std::copy_n(expected + at, run, a.data() + count);
        std::copy_n(got + at, run, b.data() + count);
      }
      sums[p] += compare_values({a.data(), count}, {b.data(), count});
    }
  }
  return sums;
}

ErrorSums compare_whole(const Tensor& reference, const Tensor& measured) {
  const std::span<const float> a = reference.values<float>(), b = measured.values<float>();
  const std::size_t common = std::min(a.size(), b.size());
  ErrorSums sums = compare_values(a.first(common), b.first(common));
  const std::span<const float> rest = a.size() > common ? a.subspan(common) : b.subspan(common);
  const double unmatched = compare_values(rest, rest).signal;
  sums.noise += unmatched;
  (a.size() > common ? sums.signal : sums.measured) += unmatched;
  return sums;
}

Fidelity::Fidelity(const Graph& model) {
  for (const ValueId id : model.outputs()) {
    OutputSums& tally = sums_.emplace_back(OutputSums{model.value(id).name(), joined_parts(model, id)});
    tally.part_sums.resize(tally.parts.size());
  }
  takes_tokens_ = std::ranges::any_of(model.inputs(), [&](ValueId id) {
    return model.value(id).type == DataType::int64 || model.value(id).type == DataType::int32;
  });
}

void Fidelity::set_parts(std::size_t output, std::vector<OutputPart> parts) {
  sums_[output].part_sums.assign(parts.size(), {});
  sums_[output].parts = std::move(parts);
}

void Fidelity::add(const Outputs& reference, const Outputs& measured) {
  for (std::size_t i = 0; i < sums_.size(); ++i) {
    if (!reference[i].defined() || !measured[i].defined()) continue;
    OutputSums& tally = sums_[i];
    const Tensor expected = converted(reference[i], DataType::float32);
    const Tensor got = converted(measured[i], DataType::float32);
    const std::span<const float> a = expected.values<float>();
    const std::span<const float> b = got.values<float>();
    tally.compared |= a.empty() || std::ranges::any_of(a, [](float value) { return std::isfinite(value); });
    tally.whole += compare_whole(expected, got);
    if (expected.shape() != got.shape() || a.empty()) continue;
    const std::vector<ErrorSums> parts = compare_parts(tally.parts, expected, got);
    for (std::size_t p = 0; p < parts.size(); ++p) tally.part_sums[p] += parts[p];
    const Shape& shape = expected.shape();
    const bool classes = shape.size() == 2 && shape[1] > 1 && tally.parts.empty();
    const bool tokens = takes_tokens_ && shape.size() == 3 && shape[2] >= kSmallestVocabulary;
    if (is_float(reference[i].type()) && (classes || tokens)) add_scores(tally, shape, a, b);
  }
}

void Fidelity::add_scores(OutputSums& tally, const Shape& shape, std::span<const float> reference,
                          std::span<const float> measured) {
  const auto width = static_cast<std::size_t>(shape.back());
  for (std::size_t at = 0; at < reference.size(); at += width) {
    const std::span<const float> a = reference.subspan(at, width);
    const std::span<const float> b = measured.subspan(at, width);
    ++tally.rows;
    if (std::ranges::max_element(a) - a.begin() == std::ranges::max_element(b) - b.begin()) ++tally.rows_agreeing;
    if (shape.size() < 3) continue;
    tally.divergence += std::min(softmax_divergence(a, b).nats, kMostNats);
    ++tally.tokens;
  }
}

std::vector<OutputFidelity> Fidelity::outputs() const {
  std::vector<OutputFidelity> all;
  for (const OutputSums& tally : sums_) {
    const ErrorSums& sums = tally.whole;
    const double norms = std::sqrt(sums.signal * sums.measured);
    OutputFidelity& output = all.emplace_back(OutputFidelity{tally.name, decibels(sums.signal, sums.noise)});
    output.compared = tally.compared;
    output.cosine = norms > 0 ? sums.dot / norms : sums.noise == 0 ? 1 : 0;
    for (std::size_t p = 0; p < tally.parts.size(); ++p) {
      const double db = decibels(tally.part_sums[p].signal, tally.part_sums[p].noise);
      if (p > 0 && db >= output.worst_part_db) continue;
      output.worst_part = tally.parts[p].name;
      output.worst_part_db = db;
    }
    if (tally.rows > 0)
      output.top1_agreement = static_cast<double>(tally.rows_agreeing) / static_cast<double>(tally.rows);
    if (tally.tokens > 0) output.kl_divergence = std::max(0.0, tally.divergence / static_cast<double>(tally.tokens));
  }
  return all;
}

double Fidelity::sqnr_db() const {
  double worst = kUnchangedDb;
  for (const OutputSums& tally : sums_) worst = std::min(worst, decibels(tally.whole.signal, tally.whole.noise));
  return worst;
}

double Fidelity::loss() const {
  double total = 0;
  for (const OutputSums& tally : sums_) {
    double parts = 0;
    for (const ErrorSums& sums : tally.part_sums) {
      if (sums.signal > 0) parts += ratio(sums) / static_cast<double>(tally.parts.size());
    }
    total += std::max(parts, ratio(tally.whole));
  }
  return total;
}

}  // namespace octile
