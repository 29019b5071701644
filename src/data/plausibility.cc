// Training tends to leave a first layer's outputs near 1, so the layer's gain tells the size of the inputs that it saw:
// pretrained models have gains from 0.5 to 3 for normalised images, and from 0.01 to 0.03 for pixels up to 255.

#include "data/plausibility.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "graph/convert.h"

namespace octile {
namespace {

constexpr double kLeastUnitGain = 0.3, kMostPixelGain = 0.08, kLeastPixelGain = 0.001;
constexpr float kMostUnitValue = 4, kLeastBrightPixel = 64;
constexpr int kMostStemNodes = 24;

/// What a model does to an image, up to and including its first Conv.
struct Stem {
  double gain = 1;
  double shift = 0;  ///< the largest constant added to the input, in the input's units
  bool has_layer = false;
  bool deliberate =
      false;  ///< a scale, batch statistics or large biases show that a low gain is not just small weights
};

/// Null unless the value is a weight, or comes from a Constant node.
const Tensor* tensor_of(const Graph& graph, ValueId id) {
  const Node* producer = graph.producer(id);
  return producer != nullptr && producer->is("Constant") ? producer->find<Tensor>("value") : graph.constant(id);
}

/// Empty unless that tensor holds finite floats.
std::vector<float> floats_of(const Graph& graph, ValueId id) {
  const Tensor* tensor = tensor_of(graph, id);
  std::vector<float> values = tensor != nullptr && is_float(tensor->type()) ? to_floats(*tensor) : std::vector<float>();
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) values.clear();
  return values;
}

double median_magnitude(std::vector<float> values) {
  if (values.empty()) return 0;
  for (float& value : values) value = std::abs(value);
  std::ranges::nth_element(values, values.begin() + std::ssize(values) / 2);
  return values[values.size() / 2];
}

void add_conv(const Graph& graph, const Node& conv, Stem& stem) {
  const std::vector<float> weights = floats_of(graph, conv.input(1));
  if (weights.size() < 2) return;
  std::vector<float> norms(static_cast<std::size_t>(tensor_of(graph, conv.input(1))->shape().front()));
  const std::size_t width = weights.size() / norms.size();
  for (std::size_t i = 0; i < norms.size(); ++i) {
    const float* filter = &weights[i * width];
    norms[i] = std::sqrt(std::inner_product(filter, filter + width, filter, 0.0F));
  }
  stem.gain *= median_magnitude(norms);
  stem.has_layer = true;
  stem.deliberate |= median_magnitude(floats_of(graph, conv.input(2))) > kMostUnitValue * stem.gain;
  const NodeId next = graph.sole_reader(conv.output());
  if (next == kNone || !graph.node(next).is("BatchNormalization")) return;
  if (const double variance = median_magnitude(floats_of(graph, graph.node(next).input(4))); variance > 0) {
    stem.gain /= std::sqrt(variance);
    stem.deliberate |= variance > kMostUnitValue * kMostUnitValue;
  }
}

/// False if the node does more than move, scale or shift the values.
bool add_step(const Graph& graph, const Node& node, int input, Stem& stem) {
  for (const char* op : {"Cast", "Concat", "Gather", "Identity", "Pad", "Reshape", "Resize", "Slice", "SpaceToDepth",
                         "Split", "Squeeze", "Transpose", "Unsqueeze"}) {
    if (node.is(op)) return true;
  }
  const double operand = input < 2 ? median_magnitude(floats_of(graph, node.input(input == 0 ? 1 : 0))) : 0;
  if (operand == 0) return false;
  if (node.is("Add") || node.is("Sub")) {
    stem.shift = std::max(stem.shift, operand / stem.gain);
  } else if (node.is("Mul") || (node.is("Div") && input == 0)) {
    stem.gain *= node.is("Mul") ? operand : 1 / operand;
    stem.deliberate = true;
  } else {
    return false;
  }
  return true;
}

Stem stem_from(const Graph& graph, ValueId value) {
  Stem stem;
  for (int step = 0; step < kMostStemNodes && value != kNone; ++step) {
    const std::vector<Use>& uses = graph.value(value).uses();
    const auto use = std::ranges::find_if(uses, [&](Use each) { return !graph.node(each.node).is("Shape"); });
    if (use == uses.end()) break;
    const Node& node = graph.node(use->node);
    if (node.is("Conv") && use->input == 0) add_conv(graph, node, stem);
    if (node.is("Conv") || !add_step(graph, node, use->input, stem)) break;
    value = node.output();
  }
  return stem;
}

}  // namespace

std::optional<PixelScale> expected_scale(const Graph& model, const std::string& input) {
  const Stem stem = stem_from(model, model.find_value(input));
  if (stem.shift > kLeastBrightPixel ||
      (stem.deliberate && stem.gain > kLeastPixelGain && stem.gain < kMostPixelGain)) {
    return PixelScale::up_to_255;
  }
  return stem.has_layer && stem.gain > kLeastUnitGain ? std::optional(PixelScale::near_one) : std::nullopt;
}

std::optional<std::string> scale_warning(const std::string& input, PixelScale expected, const Census& seen) {
  // Models from Caffe take pixels less their mean, and have high gains all the same: those values lie around zero.
  const bool are_pixels = seen.high > kLeastBrightPixel && seen.low > -kMostUnitValue;
  const bool are_near_one = seen.magnitude() < kMostUnitValue && seen.low < seen.high;
  if (expected == PixelScale::near_one ? !are_pixels : !are_near_one) return std::nullopt;
  return text("the data looks wrongly scaled: '{}' runs from {:.3g} to {:.4g}, but the model's first layer suggests {}",
              input, seen.low, seen.high,
              expected == PixelScale::near_one
                  ? "values near 1. If so, use --preprocess imagenet or unit for images, or normalise the arrays"
                  : "pixels from 0 to 255. If so, use --preprocess raw for images, or multiply the arrays by 255");
}

}  // namespace octile
