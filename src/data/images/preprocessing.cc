#include "data/images/preprocessing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "base/text.h"
#include "data/images/presets.h"
#include "data/limits.h"
#include "data/source.h"
#include "graph/convert.h"

namespace octile {
namespace {

std::string size_words(ImageSize size) { return text("{}x{}", size.height, size.width); }

void require_sensible(ImageSize size, std::string_view what) {
  if (std::min(size.height, size.width) < 1 || std::max(size.height, size.width) > kMostImageSide ||
      std::int64_t{size.height} * size.width > kMostImagePixels) {
    fail_input("{} is {}. Each side must be from 1 to {}, with at most {} pixels in all", what, size_words(size),
               kMostImageSide, kMostImagePixels);
  }
}

ImageInput find_image_input(const Graph& model, const Options& options) {
  const ModelInputs inputs(model, options);
  std::vector<ImageInput> found;
  for (const FedInput* input : inputs.fed()) {
    const bool pixels = is_float(input->type) || input->type == DataType::uint8;
    if (const auto image = as_image_input(model, *input); image && pixels) found.push_back(*image);
  }
  // Beside a colour input, a grey one is a mask.
  if (std::ranges::count(found, 3, &ImageInput::channels) > 0) {
    std::erase_if(found, [](const ImageInput& image) { return image.channels == 1; });
  }
  if (found.size() == 1) return found.front();
  fail_input(
      "images and preprocessing need a model with one float or uint8 input of 1 or 3 channels, but its inputs "
      "are {}. Give ready arrays as .npz files, without preprocessing options",
      inputs.description());
}

ImageSize resolve_size(const ImageInput& input, const Options& options, const Preset& preset) {
  const ImageSize usual = options.input_size.value_or(ImageSize{preset.usual_side, preset.usual_side});
  const ImageSize asked = options.image_size.value_or(usual);
  const ImageSize size{input.size.height > 0 ? input.size.height : asked.height,
                       input.size.width > 0 ? input.size.width : asked.width};
  if (options.image_size && size != asked) {
    fail_input("--image-size {} contradicts '{}', whose height and width would be {}. Leave it out, or make it agree",
               size_words(asked), input.name, size_words(size));
  }
  if (!options.image_size && (size.height == 0 || size.width == 0)) {
    fail_input("'{}' leaves its height or width open. Say what the model will see with --image-size HEIGHTxWIDTH",
               input.name);
  }
  require_sensible(size, "the image size");
  return size;
}

void resolve_geometry(const Options& options, const Preset& preset, Preprocessing& result) {
  if (options.resize && options.letterbox) fail_input("--resize crops and --letterbox pads. Choose one of them");
  result.input.size = resolve_size(result.input, options, preset);
  result.filter = options.resize_filter.value_or(preset.filter);
  result.top_left = preset.top_left;
  result.fit = preset.fit;
  if (options.resize) result.fit = Fit::crop;
  if (options.letterbox) result.fit = Fit::letterbox;

  const int side = std::min(result.input.size.height, result.input.size.width);
  result.shorter_side = options.resize.value_or(static_cast<int>(std::lround(side * preset.zoom)));
  if (options.resize && (result.shorter_side < side || result.shorter_side > kMostImageSide)) {
    fail_input("--resize {} cannot be cropped to {}. Give a value from {} to {}", result.shorter_side,
               size_words(result.input.size), side, kMostImageSide);
  }
  if (options.pad_value && result.fit != Fit::letterbox) fail_input("--pad-value has no effect without --letterbox");
  result.pad_value = options.pad_value.value_or(preset.pad_value);
  if (!(result.pad_value >= 0 && result.pad_value <= 255)) fail_input("--pad-value is a pixel: give 0 to 255");
}

std::vector<float> per_channel(const std::vector<float>& given, PresetColour preset, const Preprocessing& result,
                               std::string_view flag) {
  const auto channels = static_cast<std::size_t>(result.input.channels);
  if (!std::ranges::all_of(given, [](float value) { return std::isfinite(value); }))
    fail_input("{} must be finite", flag);
  if (given.size() == channels) return given;
  if (given.size() == 1) return std::vector(channels, given.front());
  if (!given.empty()) {
    fail_input("{} has {} values, but '{}' has {}. Give one value, or one for each channel", flag, given.size(),
               result.input.name, counted(channels, "channel"));
  }
  if (channels == 1) return {std::accumulate(preset.begin(), preset.end(), 0.0F) / 3};
  if (result.bgr) std::ranges::reverse(preset);
  return {preset.begin(), preset.end()};
}

void resolve_values(const Options& options, const Preset& preset, Preprocessing& result) {
  if (options.bgr && result.input.channels == 1) fail_input("--bgr has no effect: '{}' is grey", result.input.name);
  result.bgr = (options.bgr || preset.bgr) && result.input.channels == 3;
  result.scale = options.scale.value_or(preset.scale);
  result.mean = per_channel(options.mean, preset.mean, result, "--mean");
  result.std = per_channel(options.std, preset.std, result, "--std");
  if (!std::isnormal(result.scale)) fail_input("--scale must be finite and not 0");
  if (!std::ranges::all_of(result.std, [](float value) { return value > 0; })) fail_input("--std must be above 0");

  const float mean = std::ranges::max(result.mean), std = std::ranges::max(result.std);
  if (!options.scale && result.scale == 1 && std <= 1 && mean <= 1 && (mean > 0 || std < 1)) {
    fail_input(
        "--mean and --std look meant for values from 0 to 1, but pixels run to 255. Add --preprocess unit, or "
        "--scale 1 if that is what you want");
  }
  if (!options.scale && result.scale == kUnitScale && (mean > 2 || std > 2)) {
    fail_input(
        "--mean and --std look meant for pixels from 0 to 255, but --preprocess {} scales them to 0 to 1. Add "
        "--scale 1",
        options.preprocess);
  }
  for (std::size_t c = 0; c < result.mean.size(); ++c) {
    const float most = (255 * std::abs(result.scale) + std::abs(result.mean[c])) / result.std[c];
    if (!std::isfinite(most)) fail_input("--scale, --mean and --std give values that are not finite");
  }
}

bool changes_values(const Preprocessing& preprocessing) {
  const auto all_are = [](const std::vector<float>& values, float same) {
    return std::ranges::count(values, same) == std::ssize(values);
  };
  return preprocessing.scale != 1 || !all_are(preprocessing.mean, 0) || !all_are(preprocessing.std, 1);
}

/// Few runtimes have a cubic Resize, or one that smooths an image as it shrinks.
void require_bakeable_filter(const Options& options, const Preprocessing& result) {
  if (!options.resize_filter || options.input_size.value_or(result.input.size) == result.input.size) return;
  const ImageSize frame = *options.input_size, resized = place_image(frame, result).resized;
  const bool shrinks = resized.height < frame.height || resized.width < frame.width;
  if (result.filter == ResizeFilter::bicubic ? resized == frame : result.filter != ResizeFilter::bilinear || !shrinks) {
    return;
  }
  fail_input(
      "a baked model cannot resize {} to {} as --resize-filter {} does. Choose linear or nearest, or leave out "
      "--input-size and resize the frames yourself",
      size_words(frame), size_words(resized), name_of(result.filter));
}

std::string numbers_text(const std::vector<float>& numbers) {
  std::vector<std::string> words;
  words.reserve(numbers.size());
  for (const float number : numbers) words.push_back(text("{}", number));
  return joined(words, ",");
}

/// Each image option that is set, as its flag and its value.
std::vector<std::pair<std::string, std::string>> image_settings(const Options& options) {
  std::vector<std::pair<std::string, std::string>> settings;
  if (!options.preprocess.empty()) settings.emplace_back("--preprocess", lower_case(options.preprocess));
  if (options.image_size) settings.emplace_back("--image-size", size_words(*options.image_size));
  if (options.resize) settings.emplace_back("--resize", text("{}", *options.resize));
  if (options.resize_filter) settings.emplace_back("--resize-filter", name_of(*options.resize_filter));
  if (options.letterbox) settings.emplace_back("--letterbox", "");
  if (options.pad_value) settings.emplace_back("--pad-value", text("{}", *options.pad_value));
  if (options.bgr) settings.emplace_back("--bgr", "");
  if (options.scale) settings.emplace_back("--scale", text("{}", *options.scale));
  if (!options.mean.empty()) settings.emplace_back("--mean", numbers_text(options.mean));
  if (!options.std.empty()) settings.emplace_back("--std", numbers_text(options.std));
  if (options.ignore_exif) settings.emplace_back("--ignore-exif", "");
  if (options.bake_preprocessing) {
    settings.emplace_back("--bake-preprocessing", *options.bake_preprocessing == Layout::nchw ? "nchw" : "nhwc");
  }
  if (options.input_size) settings.emplace_back("--input-size", size_words(*options.input_size));
  return settings;
}

}  // namespace

Preprocessing resolve_preprocessing(const Graph& model, const Options& options) {
  if (options.input_size && !options.bake_preprocessing) {
    fail_input("--input-size has no effect without --bake-preprocessing. For a model of open size, use --image-size");
  }
  if (options.input_size) require_sensible(*options.input_size, "--input-size");
  const Preset preset = preset_of(options);
  Preprocessing result{.input = find_image_input(model, options), .ignore_exif = options.ignore_exif};
  const bool stated = !options.preprocess.empty() || options.scale || !options.mean.empty() || !options.std.empty() ||
                      options.bgr || options.letterbox || options.resize;
  if (is_float(result.input.type) && !stated) {
    fail_input("'{}' takes {}, and the model does not tell how pixels become that. {}", result.input.name,
               name_of(result.input.type), preprocessing_choices());
  }
  resolve_geometry(options, preset, result);
  require_bakeable_filter(options, result);
  // nncase's own letterbox is always centred.
  if (result.top_left && options.input_size.value_or(result.input.size) != result.input.size) {
    fail_input("the letterbox of --preprocess {} cannot be baked. Leave out --input-size, and pad the frames yourself",
               options.preprocess);
  }
  resolve_values(options, preset, result);
  if (result.input.type == DataType::uint8 && changes_values(result)) {
    fail_input("'{}' takes uint8 pixels as they are. Leave out --scale, --mean, --std and any preset that has them",
               result.input.name);
  }
  return result;
}

Preprocessing host_preprocessing(const Graph& model, const Options& options) {
  if (!options.bake_preprocessing) return resolve_preprocessing(model, options);
  Preprocessing result{.input = find_image_input(model, options), .ignore_exif = options.ignore_exif};
  if (result.input.type != DataType::uint8) fail_internal("data was opened for a model that was not yet baked");
  result.mean.assign(static_cast<std::size_t>(result.input.channels), 0);
  result.std.assign(result.mean.size(), 1);

  Options geometry = options;
  geometry.image_size.reset();
  Preset preset = preset_of(options);
  if (model.find_value(std::string(kBakedFitName)) != kNone) {
    // The model takes whole frames and cuts the margin off itself.
    preset.zoom = 1;
    if (geometry.resize) geometry.resize = std::min(result.input.size.height, result.input.size.width);
  }
  resolve_geometry(geometry, preset, result);
  return result;
}

bool bakes_another_filter(const Graph& model, const Options& options) {
  return options.bake_preprocessing && model.find_value(std::string(kBakedFitName)) != kNone &&
         !options.resize_filter && preset_of(options).filter == ResizeFilter::bicubic;
}

std::vector<std::string> image_flags_given(const Options& options) {
  std::vector<std::string> flags;
  for (const auto& [flag, value] : image_settings(options)) flags.push_back(flag);
  return flags;
}

std::string preprocessing_choices() {
  return text("State the preprocessing with --preprocess ({}), or with --scale, --mean and --std", preset_names());
}

std::string describe_preprocessing(const Options& options) {
  std::vector<std::string> words, constants = options.input;
  Options plainest = options;
  if (options.resize_filter && options.resize_filter == preset_of(options).filter) plainest.resize_filter.reset();
  for (const auto& [flag, value] : image_settings(plainest))
    words.push_back(value.empty() ? flag : text("{} {}", flag, value));
  std::ranges::sort(constants);
  for (const std::string& constant : constants) words.push_back("--input " + constant);
  return joined(words, " ");
}

}  // namespace octile
