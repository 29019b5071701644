#pragma once

#include <array>
#include <string>
#include <string_view>

#include "data/images/preprocessing.h"

namespace octile {

inline constexpr float kUnitScale = 1.0F / 255;

using PresetColour = std::array<float, 3>;  // red, green, blue

struct Preset {
  std::string_view name;
  float scale = 1;
  PresetColour mean = {0, 0, 0}, std = {1, 1, 1};
  Fit fit = Fit::stretch;
  double zoom = 1;     ///< the shorter side before a crop, over the crop's
  int usual_side = 0;  ///< for a model that leaves its size open
  float pad_value = 0;
  bool bgr = false;
  ResizeFilter filter = ResizeFilter::bilinear;
  bool top_left = false;
};

std::string preset_names();
/// The one that `options.preprocess` names, or the defaults. Throws if the name is unknown.
Preset preset_of(const Options& options);

}  // namespace octile
