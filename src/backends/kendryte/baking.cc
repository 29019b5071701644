// Says the preprocessing that calibration used in the terms of nncase's own.

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "data/images/preprocessing.h"

namespace octile::kendryte {
namespace {

/// nncase can scale a frame and pad it, but neither crop nor stretch it.
void check_geometry(const Preprocessing& described, ImageSize frame) {
  const ImageSize model = described.input.size;
  if (frame == model || described.fit == Fit::letterbox) return;
  const bool same_aspect = std::int64_t{frame.height} * model.width == std::int64_t{frame.width} * model.height;
  const bool zooms = described.fit == Fit::crop && described.shorter_side != std::min(model.height, model.width);
  if (same_aspect && !zooms) return;
  fail_input("a kmodel can only letterbox {}x{} pixels into the model's {}x{}. Add --letterbox, or drop --input-size",
             frame.height, frame.width, model.height, model.width);
}

Baking from_options(const Graph& model, const Options& options, Layout layout) {
  const Preprocessing described = resolve_preprocessing(model, options);
  if (described.scale < 0) fail_input("nncase cannot bake a negative --scale. Drop --bake-preprocessing");
  if (options.input_size) check_geometry(described, *options.input_size);
  const bool resizes = options.input_size && *options.input_size != described.input.size;
  if (resizes && (options.resize_filter == ResizeFilter::bicubic || options.resize_filter == ResizeFilter::nearest)) {
    fail_input(
        "a kmodel resizes only linearly, so --resize-filter {} cannot be baked. Use linear, or drop --input-size",
        name_of(*options.resize_filter));
  }
  return {.preprocess = {.layout = layout,
                         .size = options.input_size.value_or(ImageSize{}),
                         .top = 255 * described.scale,
                         .swap_rb = described.bgr,
                         .pad = described.pad_value * described.scale,
                         .mean = described.mean,
                         .std = described.std},
          .image_layout = described.input.layout};
}

using Integers = std::vector<std::int64_t>;

/// Puts a node between the graph's input and its readers. The new input has the shape given.
void prepend(Graph& graph, const std::string& op, const Shape& shape, const std::vector<Tensor>& constants,
             Attributes attributes = {}) {
  const std::string name = "preprocessing/" + op;
  const ValueId result = graph.inputs().at(0), input = graph.add_value(name + "_input", DataType::float32);
  set_shape(graph.value(input), shape);
  graph.set_inputs(kMainBlock, {input});
  std::vector<ValueId> inputs{input};
  for (const Tensor& constant : constants) inputs.push_back(graph.add_constant(name + "_constant", constant));
  graph.add_node(kMainBlock, name, op, inputs, {result}, std::move(attributes));
}

/// Last step first: Resize, Pad, Sub, Div.
void prepend_letterbox(Graph& graph, const NncasePreprocess& preprocess) {
  const Shape shape = shape_of(graph, graph.inputs().at(0));
  const Box box = letterbox(preprocess.size, image_size_of(shape, Layout::nchw));
  const Shape inner{shape[0], shape[1], box.size.height, box.size.width};
  prepend(graph, "Div", shape, {Tensor::of({1, shape[1], 1, 1}, preprocess.std)});
  prepend(graph, "Sub", shape, {Tensor::of({1, shape[1], 1, 1}, preprocess.mean)});
  const Integers pads{0, 0, box.top, box.left, 0, 0, shape[2] - inner[2] - box.top, shape[3] - inner[3] - box.left};
  if (inner != shape) prepend(graph, "Pad", inner, {Tensor::of({8}, pads), Tensor::scalar(preprocess.pad)});
  if (box.size == preprocess.size) return;
  const Tensor nothing = Tensor::allocate(DataType::float32, {0});
  prepend(graph, "Resize", {shape[0], shape[1], preprocess.size.height, preprocess.size.width},
          {nothing, nothing, Tensor::of({4}, inner)},
          {{"mode", std::string("linear")}, {"coordinate_transformation_mode", std::string("asymmetric")}});
}

}  // namespace

NncasePreprocess share_baking(const std::string& chip, const Baking& baking, Graph& graph) {
  const Shape shape = shape_of(graph, graph.inputs().at(0));
  if (baking.image_layout == Layout::nhwc) {  // nncase 2.x takes every ONNX model for NCHW
    prepend(graph, "Transpose", {shape[0], shape[3], shape[1], shape[2]}, {}, {{"perm", Integers{0, 2, 3, 1}}});
  }
  NncasePreprocess rest = baking.preprocess;
  if (chip == "k230" && rest.size != image_size_of(shape, baking.image_layout)) {
    // Its own letterbox loses the pad value, and has tensors that no scheme can name.
    prepend_letterbox(graph, rest);
    lower(chip, graph);
    rest.mean.assign(rest.mean.size(), 0);
    rest.std.assign(rest.std.size(), 1);
  }
  return rest;
}

std::optional<Baking> baking_for(const Graph& model, const Options& options, const KendryteExtras& extras) {
  if (!options.bake_preprocessing && !extras.preprocess) return std::nullopt;
  const Value* input = model.inputs().size() == 1 ? &model.value(model.inputs()[0]) : nullptr;
  if (input == nullptr || input->type != DataType::float32 || input->rank() != 4) {
    fail_input(
        "nncase bakes preprocessing only into a model whose one input is a float32 batch of images. Drop "
        "--bake-preprocessing, and preprocess in your program");
  }
  if (extras.preprocess) return Baking{*extras.preprocess, extras.image_layout};
  return from_options(model, options, *options.bake_preprocessing);
}

}  // namespace octile::kendryte
