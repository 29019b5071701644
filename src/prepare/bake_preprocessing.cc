#include "prepare/bake_preprocessing.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/fail.h"
#include "data/images/preprocessing.h"
#include "graph/convert.h"
#include "graph/layers.h"
#include "graph/order.h"
#include "io/onnx.h"

namespace octile {
namespace {

const char* const kPrefix = "octile_preprocessing/";

/// A value that holds images.
struct Images {
  ValueId value = kNone;
  DataType type = DataType::uint8;
  Layout layout = Layout::nchw;
  ImageSize size;
};

/// The model's channel c is (pixel[source[c]] - offset[source[c]]) * gain[c].
struct Normalisation {
  explicit Normalisation(const Preprocessing& preprocessing) : offset(preprocessing.mean.size()) {
    for (std::size_t c = 0; c < offset.size(); ++c) {
      const std::size_t from = preprocessing.bgr ? offset.size() - 1 - c : c;
      source.push_back(static_cast<std::int64_t>(from));
      offset[from] = preprocessing.mean[c] / preprocessing.scale;
      gain.push_back(preprocessing.scale / preprocessing.std[c]);
    }
  }

  std::vector<std::int64_t> source;
  std::vector<float> offset, gain;
};

template <typename T>
std::vector<T> in_layout(Layout layout, T batch, T channels, T height, T width) {
  return layout == Layout::nchw ? std::vector{batch, channels, height, width}
                                : std::vector{batch, height, width, channels};
}

/// Resize rounds its output size down, so the factor must not fall short.
float resize_factor(int from, int to) {
  const float factor = static_cast<float>(to) / static_cast<float>(from);
  return static_cast<double>(factor) * from < to ? std::nextafter(factor, std::numeric_limits<float>::max()) : factor;
}

/// A preset's bicubic filter becomes linear: ONNX Runtime and nncase refuse a cubic Resize in many graphs.
Attributes resize_attributes(ResizeFilter filter) {
  if (filter != ResizeFilter::nearest) return {{"mode", std::string("linear")}};
  return {{"mode", std::string("nearest")},
          {"coordinate_transformation_mode", std::string("asymmetric")},
          {"nearest_mode", std::string("floor")}};
}

/// Appends steps to the new input, each only if it changes something.
class Chain {
 public:
  Chain(Graph& graph, Images start, Dimension batch, int channels)
      : graph_(graph), end_(start), batch_(std::move(batch)), channels_(channels) {
    declare();
  }

  ValueId end() const { return end_.value; }

  void cast(DataType type) {
    if (type == std::exchange(end_.type, type)) return;
    append("cast", "Cast", {}, {{"to", static_cast<std::int64_t>(type)}});
  }

  void transpose(Layout layout) {
    if (layout == std::exchange(end_.layout, layout)) return;
    append("transpose", "Transpose", {}, {{"perm", layout == Layout::nchw ? Shape{0, 3, 1, 2} : Shape{0, 2, 3, 1}}});
  }

  void fit(const Preprocessing& preprocessing) {
    const ImagePlacement placement = place_image(end_.size, preprocessing);
    resize(placement.resized, preprocessing.filter);
    crop(placement);
    pad(placement, preprocessing);
    graph_.swap_names(end(), graph_.add_value(std::string(kBakedFitName)));
  }

  void round() { append("round", "Round", {}); }

  void per_channel(const std::string& name, const std::string& op, const std::vector<float>& operands, float neutral) {
    if (std::ranges::count(operands, neutral) == std::ssize(operands)) return;
    append(name, op, {Tensor::of(in_layout<std::int64_t>(end_.layout, 1, channels_, 1, 1), operands)});
  }

  void reorder_channels(const std::vector<std::int64_t>& source) {
    if (std::ranges::is_sorted(source)) return;
    append("swap", "Gather", {list(source)}, {{"axis", std::int64_t{end_.layout == Layout::nchw ? 1 : 3}}});
  }

 private:
  template <typename T>
  static Tensor list(const std::vector<T>& values) {
    return Tensor::of({std::ssize(values)}, values);
  }

  void resize(ImageSize size, ResizeFilter filter) {
    const ImageSize from = std::exchange(end_.size, size);
    if (from == size) return;
    const Tensor factors = list(in_layout(end_.layout, 1.0F, 1.0F, resize_factor(from.height, size.height),
                                          resize_factor(from.width, size.width)));
    append("resize", "Resize", {Tensor(), factors}, resize_attributes(filter));
  }

  void crop(const ImagePlacement& placement) {
    if (placement.visible == std::exchange(end_.size, placement.visible)) return;
    const Shape starts{placement.crop_top, placement.crop_left};
    const Shape ends{starts[0] + end_.size.height, starts[1] + end_.size.width};
    append("crop", "Slice", {list(starts), list(ends), list(end_.layout == Layout::nchw ? Shape{2, 3} : Shape{1, 2})});
  }

  void pad(const ImagePlacement& placement, const Preprocessing& preprocessing) {
    const ImageSize from = std::exchange(end_.size, preprocessing.input.size);
    if (from == end_.size) return;
    const std::size_t rows = end_.layout == Layout::nchw ? 2 : 1;
    Shape pads(8, 0);  // before each axis, then after each
    pads[rows] = placement.pad_top;
    pads[rows + 1] = placement.pad_left;
    pads[rows + 4] = end_.size.height - from.height - placement.pad_top;
    pads[rows + 5] = end_.size.width - from.width - placement.pad_left;
    append("letterbox", "Pad", {list(pads), Tensor::scalar(preprocessing.pad_value)});
  }

  /// An undefined operand is an omitted input.
  void append(const std::string& name, const std::string& op, const std::vector<Tensor>& operands,
              Attributes attributes = {}) {
    std::vector<ValueId> inputs{end()};
    for (const Tensor& operand : operands) {
      inputs.push_back(operand.defined() ? graph_.add_constant(kPrefix + name + "_operand", operand) : kNone);
    }
    end_.value = graph_.add_op(kMainBlock, kPrefix + name, op, inputs, end_.type, std::move(attributes));
    declare();
  }

  void declare() {
    Value& value = graph_.value(end());
    value.type = end_.type;
    value.shape = in_layout<Dimension>(end_.layout, batch_, {channels_}, {end_.size.height}, {end_.size.width});
  }

  Graph& graph_;
  Images end_;
  Dimension batch_;
  std::int64_t channels_;
};

/// Goes past a model's own leading cast and transpose, which the baked steps then stand in for.
Images entry_of(const Graph& graph, Images entry, std::vector<std::string>& bypassed) {
  for (NodeId next = graph.sole_reader(entry.value); next != kNone; next = graph.sole_reader(entry.value)) {
    const Node& node = graph.node(next);
    if (node.frozen || node.block() != kMainBlock || node.output() == kNone || graph.value(node.output()).is_output())
      break;
    if (node.is("Cast") && node.integer("to", 0) == static_cast<std::int64_t>(DataType::float32)) {
      entry.type = DataType::float32;
    } else if (node.is("Transpose") && entry.layout == Layout::nhwc && node.get<Shape>("perm") == Shape{0, 3, 1, 2}) {
      entry.layout = Layout::nchw;
    } else {
      break;
    }
    bypassed.push_back(node.name());
    entry.value = node.output();
  }
  return entry;
}

/// The readers of the images, if every one is a plain Conv whose weights can take the normalisation.
std::vector<Layer> first_convs(const Graph& graph, const Images& entry, std::size_t channels) {
  std::vector<Layer> convs;
  if (entry.type != DataType::float32 || entry.layout != Layout::nchw) return convs;
  for (const Use& use : graph.value(entry.value).uses()) {
    const std::optional<Layer> layer = layer_of(graph, use.node);
    const bool plain = layer && layer->kind == Layer::Kind::conv && layer->groups == 1 && layer->inputs == channels;
    if (!plain || use.input != 0 || graph.node(use.node).frozen) return {};
    convs.push_back(*layer);
  }
  return convs;
}

/// Padding stands for the mean. Once the mean is in the bias, it would stand for black.
bool can_take_offset(const Graph& graph, const Node& conv) {
  const auto automatic = conv.get<std::string>("auto_pad", "NOTSET");
  return (automatic == "NOTSET" || automatic == "VALID") &&
         std::ranges::all_of(conv.get<Shape>("pads"), [](std::int64_t pad) { return pad == 0; }) &&
         (conv.input(2) == kNone || graph.constant(conv.input(2)) != nullptr);
}

void replace_operand(Graph& graph, NodeId node, std::size_t index, const std::string& suffix, Tensor tensor) {
  graph.set_input(node, index, graph.add_constant(graph.node(node).name() + suffix, std::move(tensor)));
}

void fold_into(Graph& graph, const Layer& conv, const Normalisation& normalisation, bool with_offset) {
  const Node& node = graph.node(conv.node);
  const std::vector<float> before = to_floats(*graph.constant(node.input(1)));
  std::vector<float> weights(before.size());
  std::vector<double> shifts(conv.outputs);
  for (std::size_t i = 0; i < before.size(); ++i) {
    const std::size_t channel = i / conv.kernel % conv.inputs;
    const auto source = static_cast<std::size_t>(normalisation.source[channel]);
    const float weight = before[i] * normalisation.gain[channel];
    weights[i - channel * conv.kernel + source * conv.kernel] = weight;
    shifts[i / conv.width()] -= static_cast<double>(weight) * normalisation.offset[source];
  }
  replace_operand(graph, conv.node, 1, "_baked_weight", Tensor::of(conv.weight_shape, weights));
  if (!with_offset) return;
  std::vector<float> biases = node.input(2) != kNone ? to_floats(*graph.constant(node.input(2))) : std::vector<float>();
  biases.resize(conv.outputs);
  for (std::size_t i = 0; i < biases.size(); ++i) biases[i] = static_cast<float>(biases[i] + shifts[i]);
  replace_operand(graph, conv.node, 2, "_baked_bias", Tensor::of({std::ssize(biases)}, biases));
}

void normalise(Graph& graph, Chain& chain, const Images& entry, const Normalisation& normalisation) {
  const std::vector<Layer> convs = first_convs(graph, entry, normalisation.gain.size());
  const bool fold_offset = !convs.empty() && std::ranges::all_of(convs, [&](const Layer& conv) {
    return can_take_offset(graph, graph.node(conv.node));
  });
  if (!fold_offset) chain.per_channel("mean", "Sub", normalisation.offset, 0);
  for (const Layer& conv : convs) fold_into(graph, conv, normalisation, fold_offset);
  if (!convs.empty()) return;
  chain.reorder_channels(normalisation.source);
  chain.per_channel("scale", "Mul", normalisation.gain, 1);
}

void require_bakeable(const Graph& graph, const Preprocessing& preprocessing, const Images& pixels) {
  const ImageInput& input = preprocessing.input;
  if (!input.has_batch_axis || graph.value(graph.find_value(input.name)).is_output()) {
    fail_input("--bake-preprocessing needs an image input of rank 4 that is not also an output, which '{}' is not",
               input.name);
  }
  if (input.type == DataType::uint8 && input.layout == pixels.layout && input.size == pixels.size &&
      !preprocessing.bgr) {
    fail_input("--bake-preprocessing has no effect: '{}' takes such pixels already. Leave it out", input.name);
  }
}

}  // namespace

void bake_preprocessing(Graph& prepared, const Options& options) {
  if (!options.bake_preprocessing) return;
  const Preprocessing preprocessing = resolve_preprocessing(prepared, options);
  const ImageInput& input = preprocessing.input;
  Images pixels{.layout = *options.bake_preprocessing, .size = options.input_size.value_or(input.size)};
  require_bakeable(prepared, preprocessing, pixels);

  const ValueId old_input = prepared.find_value(input.name);
  const Dimensions old_shape = prepared.value(old_input).shape.value_or(Dimensions(4));
  std::vector<std::string> bypassed;
  const Images entry = entry_of(prepared, {old_input, input.type, input.layout}, bypassed);
  pixels.value = prepared.add_value(text("{}replaced", kPrefix));
  prepared.swap_names(old_input, pixels.value);
  std::vector<ValueId> inputs = prepared.inputs();
  std::ranges::replace(inputs, old_input, pixels.value);
  prepared.set_inputs(kMainBlock, std::move(inputs));

  Chain chain(prepared, pixels, old_shape.front(), input.channels);
  const bool fits = pixels.size == input.size;
  // The cast comes first, since some runtimes do nothing else with uint8.
  if (!fits || entry.type != DataType::uint8) chain.cast(DataType::float32);
  chain.transpose(entry.layout);
  if (!fits) chain.fit(preprocessing);
  if (!fits && entry.type == DataType::uint8) chain.round();
  normalise(prepared, chain, entry, Normalisation(preprocessing));
  chain.cast(entry.type);

  if (const NodeId last = prepared.value(chain.end()).producer(); last != kNone) prepared.node(last).origins = bypassed;
  prepared.replace_uses(entry.value, chain.end());
  remove_unused(prepared);
  if (!std::ranges::all_of(std::span(old_shape).subspan(1), &Dimension::known)) infer_shapes(prepared);
}

}  // namespace octile
