#pragma once

// Calibration tables: a range for each tensor, by name, in the forms that TensorRT and ONNX Runtime use. All but the
// JSON hold only the largest magnitude.

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "octile/options.h"
#include "octile/plan.h"

namespace octile {

using RangeTable = std::map<std::string, Range>;

/// TensorRT's builder takes a cache only if its first line fits the builder's version and the calibrator's type.
struct TensorRtHeader {
  int version = 100300;                           ///< from TensorRT 10, major * 10000 + minor * 100 + patch
  std::string algorithm = "EntropyCalibration2";  ///< that of trtexec's calibrator, whatever method chose the ranges
};

/// TensorRT's native cache. A tensor that is always zero gets the range 1, since a scale must be positive.
std::string tensorrt_cache(const RangeTable& ranges, const TensorRtHeader& header = {});

/// ONNX Runtime's calibration.flatbuffers, calibration.json and calibration.cache.
std::string onnxruntime_flatbuffers(const RangeTable& ranges);
std::string onnxruntime_json(const RangeTable& ranges, Method method = Method::minmax);
std::string onnxruntime_text(const RangeTable& ranges);

/// Reads any of the four, or AIMET's encodings, told apart by content. A magnitude m becomes the range [-m, m].
RangeTable read_table(const std::filesystem::path& path);
RangeTable parse_table(std::string_view bytes, const std::string& label);

}  // namespace octile
