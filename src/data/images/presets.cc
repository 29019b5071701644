#include "data/images/presets.h"

#include <algorithm>
#include <vector>

#include "base/fail.h"
#include "base/text.h"

namespace octile {
namespace {

constexpr Preset kPresets[] = {
    {"imagenet", kUnitScale, {0.485F, 0.456F, 0.406F}, {0.229F, 0.224F, 0.225F}, Fit::crop, 256.0 / 224, 224},
    {.name = "clip",
     .scale = kUnitScale,
     .mean = {0.48145466F, 0.4578275F, 0.40821073F},
     .std = {0.26862954F, 0.26130258F, 0.27577711F},
     .fit = Fit::crop,
     .usual_side = 224,
     .filter = ResizeFilter::bicubic},
    {.name = "caffe",
     .mean = {123.68F, 116.779F, 103.939F},
     .fit = Fit::crop,
     .zoom = 256.0 / 224,
     .usual_side = 224,
     .bgr = true},
    {.name = "yolo",
     .scale = kUnitScale,
     .fit = Fit::letterbox,
     .usual_side = 640,
     .pad_value = 114,
     .filter = ResizeFilter::linear},
    {.name = "yolo_corner",
     .scale = kUnitScale,
     .fit = Fit::letterbox,
     .usual_side = 640,
     .pad_value = 114,
     .filter = ResizeFilter::linear,
     .top_left = true},
    {.name = "yolox",
     .fit = Fit::letterbox,
     .usual_side = 416,
     .pad_value = 114,
     .bgr = true,
     .filter = ResizeFilter::linear,
     .top_left = true},
    {.name = "unit", .scale = kUnitScale},
    {"signed", kUnitScale, {0.5F, 0.5F, 0.5F}, {0.5F, 0.5F, 0.5F}},
    {.name = "raw"},
};

}  // namespace

std::string preset_names() {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) names.emplace_back(preset.name);
  return joined(names);
}

Preset preset_of(const Options& options) {
  if (options.preprocess.empty()) return {};
  const auto found = std::ranges::find(kPresets, lower_case(options.preprocess), &Preset::name);
  if (found == std::end(kPresets))
    fail_input("--preprocess {} is unknown. Choose from {}", options.preprocess, preset_names());
  return *found;
}

}  // namespace octile
