#pragma once

// Quantizing for the k210 and k230 with settings in nncase's own terms.

#include <filesystem>
#include <string>
#include <vector>

#include "octile/quantize.h"

namespace octile {

/// The fields of nncase's CompileOptions that have these names.
struct NncaseOptions {
  std::string quant_type = "uint8";
  std::string w_quant_type = "uint8";
  std::filesystem::path dump_dir;
  bool dump_ir = false;
  bool dump_asm = false;
  bool dump_quant_error = false;

  Shape input_shape;  ///< of what the kmodel takes, in `input_layout`; the model's unless given

  bool preprocess = false;  ///< the fields below need it
  DataType input_type = DataType::uint8;
  Range input_range{0, 1};  ///< what uint8's 0 and 255 stand for
  Layout input_layout = Layout::nchw;
  Layout model_layout = Layout::nchw;
  bool swap_rb = false;
  float letterbox_value = 0;
  std::vector<float> mean{0}, std{1};
};

struct KmodelInput {
  std::string name;
  DataType type = DataType::undefined;
  Shape shape;
};

/// What the kmodel will take, which is what each sample must hold. Throws if the settings do not fit the model.
OCTILE_API std::vector<KmodelInput> kmodel_inputs(const ModelSource& model, const NncaseOptions& nncase,
                                                  const Control& control = {});

/// As `quantize`, for the target k210 or k230. `samples` is a reader of what `kmodel_inputs` describes.
OCTILE_API Result quantize_for_nncase(const ModelSource& model, const Data& samples, const NncaseOptions& nncase,
                                      const Options& options, const Control& control = {});

}  // namespace octile
