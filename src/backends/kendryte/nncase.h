#pragma once

// nncase's compiler and simulator, each in a child process: nncase can hang or abort, and ignores Ctrl-C.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "octile/options.h"
#include "octile/plan.h"
#include "octile/tensor.h"

namespace octile {

struct Nncase {
  std::string chip;  ///< "k210", for nncase 1.x, or "k230", for 2.x
  std::filesystem::path python;
  double seconds = 600;  ///< for one compilation, or one batch of simulations
  std::stop_token stop;
};

/// Takes the interpreter from `options.nncase_python`, else OCTILE_NNCASE_PYTHON, else `default_python()`.
Nncase find_nncase(const std::string& chip, const Options& options, std::stop_token stop = {});

/// Such as "1.9.0.20230322". Throws, with the remedy, unless it is an nncase for the chip and it loads.
std::string nncase_version(const Nncase& nncase);

/// What nncase puts before an NCHW model: uint8 to [0, top], swap, letterbox, then (x - mean) / std.
struct NncasePreprocess {
  DataType type = DataType::uint8;  ///< or float32, which is taken as it is
  Layout layout = Layout::nchw;
  ImageSize size;  ///< of the pixels; 0 for the model's
  float top = 1;
  bool swap_rb = false;
  bool half_pixel = true;        ///< how the chip resizes: by pixel centres, or else by top left corners
  float pad = 0;                 ///< in [0, top]
  std::vector<float> mean, std;  ///< one for each channel, in the model's order
};

/// The fields of nncase's options that have these names.
struct NncaseSwitches {
  std::string quant_type = "uint8";  ///< or "int8"; on the K230, also "int16"
  std::string w_quant_type = "uint8";
  std::filesystem::path dump_dir;  ///< needed by the three below
  bool dump_ir = false;
  bool dump_asm = false;
  bool dump_quant_error = false;
};

/// A model's inputs or outputs, in order.
using Tensors = std::vector<Tensor>;

struct NncaseJob {
  std::string model;               ///< ONNX, with fixed shapes
  std::span<const Tensors> feeds;  ///< as the kmodel will take them; at least one
  std::optional<NncasePreprocess> preprocess;
  NncaseSwitches switches;
  /// For 2.x, in place of nncase's own. A tensor that is not here gets its extremes over the feeds.
  std::map<std::string, Range> ranges;
  std::string memory_hint;  ///< for the message, should the chip's memory not suffice
};

struct NncaseBuild {
  std::string kmodel;
  std::vector<std::string> kpu_operations;     ///< 1.x: nncase's names for the convolutions on the KPU
  std::vector<std::string> quantized_weights;  ///< 2.x
  std::uint64_t memory = 0;                    ///< 1.x: the bytes of main memory that a run needs, the kmodel included
  std::size_t ranges_given = 0;                ///< 2.x: activations of the scheme that took a range of ours
  std::size_t ranges_measured = 0;             ///< 2.x: those that exist only within nncase
  std::string scheme_failure;                  ///< 2.x: if not empty, why nncase calibrated everything itself
};

NncaseBuild compile_with_nncase(const Nncase& nncase, const NncaseJob& job);

struct TensorForm {
  DataType type = DataType::undefined;
  Shape shape;
};

/// The outputs for each feed, in the given forms.
std::vector<Tensors> simulate_with_nncase(const Nncase& nncase, std::string_view kmodel, std::span<const Tensors> feeds,
                                          std::span<const TensorForm> outputs);

}  // namespace octile
