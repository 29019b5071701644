#include "backends/kendryte/entrance.h"

#include <algorithm>
#include <cmath>

#include "backends/kendryte/steps.h"
#include "base/fail.h"
#include "base/text.h"

namespace octile::kendryte {
namespace {

Shape in_layout(const Shape& shape, Layout from, Layout to) {
  if (from == to) return shape;
  return to == Layout::nchw ? Shape{shape[0], shape[3], shape[1], shape[2]}
                            : Shape{shape[0], shape[2], shape[3], shape[1]};
}

/// The input's shape, with its open dimensions taken from `given`, or else a batch of 1.
Shape closed_shape(const Value& input, const Shape& given) {
  if (!input.shape && !given.empty()) return given;
  if (!input.shape) fail_input("input '{}' has no shape, and a kmodel has one size. Set input_shape", input.name());
  if (!given.empty() && given.size() != input.shape->size()) {
    fail_input("input_shape has {} dimensions, but input '{}' has {}", given.size(), input.name(), input.shape->size());
  }
  Shape shape;
  for (const Dimension& dimension : *input.shape) {
    if (!dimension.known() && given.empty() && !shape.empty()) {
      fail_input("dimension {} of input '{}' is open, and a kmodel has one size. Set input_shape", shape.size(),
                 input.name());
    }
    shape.push_back(dimension.known() ? dimension.size : given.empty() ? 1 : given[shape.size()]);
  }
  return shape;
}

std::vector<float> for_each_channel(std::string_view name, const std::vector<float>& values, std::int64_t channels) {
  if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
    fail_input("{} must be finite", name);
  }
  if (std::ssize(values) == channels) return values;
  if (values.empty() || std::ranges::count(values, values.front()) != std::ssize(values)) {
    fail_input("{} has {}, but the image has {}", name, counted(values.size(), "value"),
               counted(static_cast<std::size_t>(channels), "channel"));
  }
  std::vector<float> repeated(static_cast<std::size_t>(channels), values.front());
  return repeated;
}

/// NncasePreprocess counts pixels from zero, so the low end of `input_range` moves into the mean and the padding.
NncasePreprocess preprocess_for(const NncaseOptions& nncase, const Shape& pixels) {
  const bool integer = nncase.input_type == DataType::uint8;
  if (!integer && nncase.input_type != DataType::float32) {
    fail_input("input_type '{}' is not supported. Use uint8 or float32", name_of(nncase.input_type));
  }
  const Range range = nncase.input_range;
  if (!(range.low < range.high) || !std::isfinite(range.high - range.low) || !std::isfinite(nncase.letterbox_value)) {
    fail_input("input_range must be finite and rise, as [0, 1] does, and letterbox_value must be finite");
  }
  const std::int64_t channels = in_layout(pixels, nncase.input_layout, Layout::nchw)[1];
  if (nncase.swap_rb && channels != 3) fail_input("swapRB needs 3 channels, and the image has {}", channels);
  const float low = integer ? range.low : 0;
  NncasePreprocess preprocess{.type = nncase.input_type,
                              .layout = nncase.input_layout,
                              .size = image_size_of(pixels, nncase.input_layout),
                              .top = range.high - range.low,
                              .swap_rb = nncase.swap_rb,
                              .pad = nncase.letterbox_value - low,
                              .mean = for_each_channel("mean", nncase.mean, channels),
                              .std = for_each_channel("std", nncase.std, channels)};
  if (std::ranges::count(preprocess.std, 0.0F) > 0) fail_input("std must not be 0");
  for (float& mean : preprocess.mean) mean -= low;
  return preprocess;
}

Entrance preprocessed_entrance(const Graph& graph, const NncaseOptions& nncase) {
  const Value* input = graph.inputs().size() == 1 ? &graph.value(graph.inputs()[0]) : nullptr;
  if (input == nullptr || input->type != DataType::float32 || input->rank() != 4) {
    fail_input("preprocess needs a model whose one input is a float32 batch of images. Preprocess in your program");
  }
  Shape pixels = nncase.input_shape;
  if (!pixels.empty() && pixels.size() != 4) fail_input("input_shape needs 4 dimensions, not {}", pixels.size());
  if (pixels.empty()) pixels = in_layout(closed_shape(*input, {}), nncase.model_layout, nncase.input_layout);
  const Shape model = closed_shape(*input, in_layout(pixels, nncase.input_layout, nncase.model_layout));
  const Shape given = in_layout(pixels, nncase.input_layout, Layout::nchw);
  const Shape wanted = in_layout(model, nncase.model_layout, Layout::nchw);
  if (given[0] != wanted[0] || given[1] != wanted[1]) {
    fail_input(
        "input_shape {} differs in its batch or channels from the model's {}. Check input_layout and model_layout",
        shape_text(pixels), shape_text(model));
  }
  return {.inputs = {{input->name(), nncase.input_type, pixels}},
          .preprocess = preprocess_for(nncase, pixels),
          .model_size = image_size_of(model, nncase.model_layout)};
}

}  // namespace

Entrance entrance_for(const Graph& graph, const NncaseOptions& nncase) {
  if (std::ranges::any_of(nncase.input_shape, [](std::int64_t size) { return size < 1; })) {
    fail_input("every dimension of input_shape must be at least 1");
  }
  if (nncase.preprocess) return preprocessed_entrance(graph, nncase);
  Entrance entrance;
  for (const ValueId id : graph.inputs()) {
    const Value& input = graph.value(id);
    const Shape given = entrance.inputs.empty() ? nncase.input_shape : Shape();
    const Shape shape = closed_shape(input, given);
    if (!given.empty() && given != shape) {
      fail_input("input_shape {} is not the model's {}. To letterbox, set preprocess = True", shape_text(given),
                 shape_text(shape));
    }
    entrance.inputs.push_back({input.name(), input.type, shape});
  }
  return entrance;
}

Data float_feeds(const Data& pixels, const Entrance& entrance, Layout layout) {
  if (!entrance.preprocess) return pixels;
  Data::Reader reader = [&, layout]() -> std::optional<Sample> {
    const std::optional<Sample> sample = pixels.reader();
    if (!sample) return std::nullopt;
    const KmodelInput& input = entrance.inputs.front();
    const Tensor* image = sample->size() == 1 ? &sample->begin()->second : nullptr;
    if (image == nullptr || image->type() != input.type || image->shape() != input.shape) {
      fail_input("each sample must be one {} array of shape {}", name_of(input.type), shape_text(input.shape));
    }
    return Sample{{input.name, apply_nncase_preprocess(*entrance.preprocess, *image, entrance.model_size, layout)}};
  };
  return Data(std::move(reader), pixels.count);
}

KendryteExtras extras_for(const std::string& chip, const NncaseOptions& nncase, Entrance& entrance) {
  if (entrance.preprocess) entrance.preprocess->half_pixel = resizes_by_centres(chip);
  const NncaseSwitches switches{.quant_type = nncase.quant_type,
                                .w_quant_type = nncase.w_quant_type,
                                .dump_dir = nncase.dump_dir,
                                .dump_ir = nncase.dump_ir,
                                .dump_asm = nncase.dump_asm,
                                .dump_quant_error = nncase.dump_quant_error};
  check_switches(chip, switches);
  return {.switches = switches, .preprocess = entrance.preprocess, .image_layout = nncase.model_layout};
}

}  // namespace octile::kendryte
