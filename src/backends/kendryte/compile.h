#pragma once

// Models for Kendryte's K210 and K230, compiled by nncase.

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/kendryte/nncase.h"
#include "base/monitor.h"
#include "graph/graph.h"
#include "octile/options.h"
#include "runtime/session.h"

namespace octile {

/// nncase's own settings, for callers that offer them under nncase's names.
struct KendryteExtras {
  NncaseSwitches switches;
  /// Baked in place of what `options.bake_preprocessing` would describe.
  std::optional<NncasePreprocess> preprocess;
  Layout image_layout = Layout::nchw;  ///< of the model's input, with `preprocess`
};

struct KendryteJob {
  std::string chip;    ///< "k210" or "k230"
  const Graph& model;  ///< prepared and in float, without baked preprocessing
  const std::map<std::string, Range>& ranges;
  /// Float feeds of `model`, all of one shape. nncase runs each, and on the K210 a range is never wider than what
  /// they reach, so more are better.
  std::span<const Sample> samples;
  const Options& options;
  KendryteExtras extras;
};

/// Throws if nncase is missing, or if the model or the options hold something that the chip cannot take.
void check_kendryte(const std::string& chip, const Graph& prepared, const Options& options,
                    const std::stop_token& stop = {});

/// What a kmodel takes and gives.
struct KmodelInterface {
  std::vector<std::string> input_names;
  std::vector<TensorForm> inputs, outputs;  ///< those of the float model
  std::optional<NncasePreprocess> preprocess;
  Layout image_layout = Layout::nchw;  ///< of the float model's input, with `preprocess`
};

/// A compiled model, run in nncase's simulator on the float model's feeds.
class Kmodel final : public CompiledModel {
 public:
  Kmodel(Nncase nncase, std::string bytes, KmodelInterface interface, std::vector<std::string> kpu_layers);

  const std::string& bytes() const override { return bytes_; }
  /// The names of the convolutions and matrix products that run in integers on the KPU.
  const std::vector<std::string>& kpu_layers() const { return kpu_layers_; }

  std::vector<std::vector<Tensor>> run_all(std::span<const Sample> samples) const override;
  Sample as_seen(const Sample& sample) const override;

 private:
  Nncase nncase_;
  std::string bytes_;
  KmodelInterface interface_;
  std::vector<std::string> kpu_layers_;
};

/// Opens no Stage. Notes what landed where, and warns of what the user should change.
std::unique_ptr<Kmodel> compile_kendryte(const KendryteJob& job, Monitor& monitor);

/// The float feed that `preprocess` makes of `pixels`, for a model whose input has this size and layout.
Tensor apply_nncase_preprocess(const NncasePreprocess& preprocess, const Tensor& pixels, ImageSize size, Layout layout);

}  // namespace octile
