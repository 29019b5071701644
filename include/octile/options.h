#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "octile/export.h"
#include "octile/plan.h"

namespace octile {

/// `automatic` is spelled "auto" and `fixed` "static" outside C++.
enum class Mode { automatic, fixed, dynamic, weights8, weights4 };
enum class Effort { quick, standard, thorough };
enum class Method { automatic, minmax, percentile, mse, entropy, no_clip, l2, kld_m0, kld_m1, kld_m2, cdf };
enum class Activations { int8, int16, fp8 };
/// `int4` goes with integer activations. The FP4 formats store weights only, as `Mode::weights4` does.
enum class Weights { automatic, int4, nvfp4, mxfp4 };
enum class Format { qdq, qoperator };
enum class Layout { nchw, nhwc };
/// The type of what stays float in a result. `automatic` is the model's own.
enum class FloatType { automatic, float32, float16 };
enum class Refinement { bias_correction, rounding, ranges, equalisation, repair };
/// `bilinear` and `bicubic` are Pillow's, which widen as an image shrinks. `linear` is OpenCV's, which does not.
enum class ResizeFilter { bilinear, bicubic, linear, nearest };
/// What a model's outputs mean. `automatic` finds that from the model and its answers.
enum class Task { automatic, classify, detect, segment, image, embed, ctc, language, signal };

OCTILE_API std::string_view name_of(Mode mode);
OCTILE_API std::string_view name_of(Effort effort);
OCTILE_API std::string_view name_of(Method method);
OCTILE_API std::string_view name_of(Activations activations);
OCTILE_API std::string_view name_of(Weights weights);
OCTILE_API std::string_view name_of(Format format);
OCTILE_API std::string_view name_of(Layout layout);
OCTILE_API std::string_view name_of(FloatType type);
OCTILE_API std::string_view name_of(Refinement refinement);
OCTILE_API std::string_view name_of(ResizeFilter filter);
OCTILE_API std::string_view name_of(Task task);

/// Every node on a path from any of `firsts` to any of `lasts`, ends included.
struct Between {
  std::vector<std::string> firsts;
  std::vector<std::string> lasts;
  std::string joined;  ///< or "FIRST:LAST", split where both halves name nodes, since names may hold colons
};

/// Other settings for some nodes. Later overrides win.
struct Override {
  std::string nodes;  ///< NAME, glob:PATTERN, regex:PATTERN, type:OP, between:FIRST:LAST or tensor:NAME
  std::optional<Precision> precision;
  std::optional<Granularity> granularity;  ///< of the weights
  std::optional<Method> method;            ///< for the activations that the nodes read and write
  std::optional<Range> range;              ///< of the nodes' outputs, or of the tensor
};

struct ImageSize {
  int height = 0;
  int width = 0;
  bool operator==(const ImageSize&) const = default;
};

struct Shard {
  std::size_t index = 0;  ///< from 0
  std::size_t count = 1;
};

inline constexpr std::size_t kAllSamples = std::numeric_limits<std::size_t>::max();

/// The command's flags and the Python keywords have these names. `option_table()` holds the help for each.
struct Options {
  // What to make
  std::string target = "onnxruntime";  ///< a built-in name, or the path of a target file
  Mode mode = Mode::automatic;
  Effort effort = Effort::standard;
  Method method = Method::automatic;
  std::optional<double> percentile;  ///< 99.999 unless given
  Activations activations = Activations::int8;
  Format format = Format::qdq;
  bool quantize_all = false;
  bool full_range_weights = false;  ///< all 8 bits: right on VNNI and Arm, saturates on older x86
  bool per_tensor_weights = false;
  bool symmetric_activations = false;
  bool power_of_two = false;
  bool integer_io = false;

  // Weight-only modes
  std::optional<int> block_size;
  bool symmetric_weights = false;
  std::optional<double> max_bits;  ///< average bits for a weight, scales included

  // Scopes
  std::vector<std::string> exclude, exclude_glob, exclude_regex, exclude_type;
  std::vector<Between> exclude_between;
  std::vector<std::string> include, include_glob, include_regex, include_type;
  std::vector<Between> include_between;
  std::vector<Override> overrides;

  // Data
  std::optional<std::size_t> samples;  ///< 512 unless given; kAllSamples for all
  std::vector<std::string> input;      ///< NAME=VALUE[,VALUE...]: an input that is the same in every sample
  std::optional<Shard> shard;
  std::vector<std::filesystem::path> stats;  ///< statistics to use in place of a calibration pass
  std::filesystem::path ranges;              ///< a calibration table to take ranges from

  // Images: resize, crop or letterbox, order the channels, then (pixel * scale - mean) / std
  std::string preprocess;               ///< a preset, such as "imagenet"
  std::optional<ImageSize> image_size;  ///< what the model takes, where its shape does not say
  std::optional<int> resize;            ///< the shorter side, before a centre crop
  bool letterbox = false;
  std::optional<float> pad_value;
  bool bgr = false;
  std::optional<float> scale;
  std::vector<float> mean, std;
  bool ignore_exif = false;
  std::optional<Layout> bake_preprocessing;  ///< the result takes uint8 pixels in this layout
  std::optional<ImageSize> input_size;       ///< of those pixels; the model's size unless given

  // Quality
  std::optional<double> min_sqnr;
  std::optional<double> min_speedup;
  std::function<double(const std::filesystem::path& model)> metric;  ///< higher is better
  std::optional<double> max_drop;
  std::vector<Refinement> without;
  bool no_verify = false;

  // Resources
  std::optional<std::uint64_t> max_memory;  ///< bytes
  std::optional<int> threads;
  std::vector<std::filesystem::path> op_library;
  std::string provider;              ///< ONNX Runtime's, for calibration: NAME[,KEY=VALUE...], best first
  std::filesystem::path checkpoint;  ///< where a long calibration saves its progress
  bool resume = false;
  std::filesystem::path nncase_python;
  std::optional<double> compile_timeout;  ///< seconds

  // Later options go last, so that programs which initialise the fields by position keep their meaning.
  std::optional<ResizeFilter> resize_filter;  ///< the preset's unless given, and otherwise bilinear
  std::optional<double> sample_timeout;       ///< seconds that one run of the model may take
  Task task = Task::automatic;
  std::filesystem::path labels;          ///< the right answers for the data
  std::vector<std::string> input_shape;  ///< NAME=1x3x320x320: fixes an input's open dimensions
  std::vector<std::string> rewrites;     ///< the rewrites for speed to make in place of the target's, or "none"
  bool tune = false;                     ///< fit the result to this machine by timing candidates
  std::optional<double> tune_seconds;
  FloatType float_type = FloatType::automatic;
  std::string runtime_version;  ///< the oldest version of the target's runtime that must load the result
  bool float32_scales = false;  ///< store the scales of blocks in 32 bits, not 16

  // Text and sound
  std::string tokenizer;                  ///< a tokenizer.json, its folder, or a name on the Hugging Face Hub
  std::vector<std::string> text_columns;  ///< the one or two columns or keys that hold the texts
  std::optional<int> sample_length;       ///< in tokens, or in samples of sound
  std::optional<int> sample_rate;         ///< of the sound that the model takes, in Hz

  // Accelerators
  Weights weights = Weights::automatic;
  std::optional<double> max_lifted;       ///< the share of multiply-adds in 16 bits or float, from 0 to 1
  std::string chip;                       ///< that the vendor's compiler builds for, such as "v73" or "rk3576"
  std::filesystem::path compiler_python;  ///< the interpreter that has that compiler
};

/// The same with the mode that `weights` or the target implies, if none was chosen.
OCTILE_API Options with_mode_settled(Options options);

}  // namespace octile
