#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/report.h"
#include "octile/run_files.h"

namespace octile {

struct ResultState;

/// A quantized model with its plan and its report. It stays whole whatever happens to the float model's files later.
class OCTILE_API Result {
 public:
  /// Throws if the model changed during the run.
  explicit Result(const std::shared_ptr<ResultState>& state);

  const Report& report() const;
  const Plan& plan() const;
  /// What the run read.
  const RunFiles& files() const;
  /// Atomic. The ending picks the format: .xml is OpenVINO IR, .kmodel is nncase's, anything else ONNX.
  /// Refuses to replace a file that the run read, unless `path` is the float model's own.
  void save(const std::filesystem::path& path, const Control& control = {}) const;
  /// The serialised ONNX model. Throws over 2 GB, where only `save` works.
  std::string bytes() const;

  const ResultState& state() const { return *state_; }

 private:
  std::shared_ptr<const ResultState> state_;
};

OCTILE_API Result quantize(const ModelSource& model, const Data& data, const Options& options = {},
                           const Control& control = {});

/// Removes the checkpoint of a run that has ended, with the rounded weights that it keeps in a folder beside it.
OCTILE_API void remove_checkpoint(const std::filesystem::path& path);

/// Resolves the scopes, plans and estimates memory, without running anything on data.
OCTILE_API Preview dry_run(const ModelSource& model, const Options& options = {}, const Control& control = {});

/// Throws if a result made with `options` could not be saved at `path`, so that a long run does not end in that.
OCTILE_API void check_output(const std::filesystem::path& path, const ModelSource& model, const Options& options);

/// Names the folder of a runtime's shared library ("onnxruntime" or "openvino") before its first use. The variables
/// OCTILE_ORT_DIR and OCTILE_OPENVINO_DIR take precedence; the system's search path comes last.
OCTILE_API void set_runtime_folder(std::string_view runtime, const std::filesystem::path& folder);

OCTILE_API std::string_view version();

}  // namespace octile
