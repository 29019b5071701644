#pragma once

// How pixels become a model's input. Calibration and a baked model both work from this one description.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/model_inputs.h"
#include "graph/graph.h"
#include "octile/options.h"

namespace octile {

/// In a baked model that resizes, crops or pads, the name of the value that comes out of that.
inline constexpr std::string_view kBakedFitName = "octile_preprocessing/fitted";

struct ImageInput {
  std::string name;
  DataType type = DataType::float32;
  Layout layout = Layout::nchw;
  bool has_batch_axis = true;
  int channels = 3;
  ImageSize size;  ///< 0 where it is open
};

enum class Fit { stretch, crop, letterbox };

struct Preprocessing {
  ImageInput input;  ///< its size is known
  Fit fit = Fit::stretch;
  ResizeFilter filter = ResizeFilter::bilinear;
  int shorter_side = 0;  ///< before a crop; raised where the image would not cover it
  float pad_value = 0;
  bool top_left = false;  ///< a letterboxed image is not centred, and its sides are rounded down, as in YOLOX
  bool bgr = false;
  float scale = 1;
  std::vector<float> mean, std;  ///< for each of the model's channels, in its order
  bool ignore_exif = false;
};

/// An image is resized to `resized`, and the part of that at `crop_top`, `crop_left` of size `visible` is put at
/// `pad_top`, `pad_left` of the model's input.
struct ImagePlacement {
  ImageSize resized, visible;
  int crop_top = 0, crop_left = 0;
  int pad_top = 0, pad_left = 0;
};

ImagePlacement place_image(ImageSize image, const Preprocessing& preprocessing);

/// Nothing if the input's shape cannot hold a grey or colour image.
std::optional<ImageInput> as_image_input(const Graph& model, const FedInput& input);

/// All that `options` ask for, for a model that has none of it baked in. Throws if they conflict or have no effect.
Preprocessing resolve_preprocessing(const Graph& model, const Options& options);

/// What is left to do before `model`: with `options.bake_preprocessing` it is the baked one, and takes raw pixels.
Preprocessing host_preprocessing(const Graph& model, const Options& options);

/// Whether `model` is baked to resize with the linear filter, in place of a preset's bicubic one.
bool bakes_another_filter(const Graph& model, const Options& options);

/// The flags of the image options that are set.
std::vector<std::string> image_flags_given(const Options& options);
/// A sentence, without its full stop, on how to state the preprocessing.
std::string preprocessing_choices();

}  // namespace octile
