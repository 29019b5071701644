#pragma once

#include "backends/backend.h"

namespace octile {

struct CodeRows;

/// ONNX Runtime's CPU provider.
class OnnxRuntimeBackend final : public Backend {
 public:
  std::unique_ptr<LoadedModel> load(const Graph& graph, const SessionSettings& settings, Floats) const override {
    return load_session(graph, settings);
  }
  /// Each node counts with its best of a few runs.
  OperatorTotals profile(const Graph& graph, const Sample& sample, const SessionSettings& settings) const override;
  std::optional<RuntimeNeed> need_of(const Graph& quantized) const override;
  std::optional<Release> release() const override { return Release::from(onnxruntime_version()); }

 private:
  void keep_to(Release release, Graph& quantized) const override;
  /// Block-wise weights become MatMulNBits, and a dynamic LSTM becomes DynamicQuantizeLSTM.
  bool write_own_weights(Writer& writer, const Site& site) const override;
  Graph in_format(Graph quantized, const Options& options) const override;
};

/// As MatMulNBits, and as lookups in its packed weight.
void write_packed_rows(Writer& writer, const Site& site, const CodeRows& rows);

/// Keeps a runtime that rewrites eagerly from changing which layers are integer.
void guard_against_rewrites(Writer& writer);
/// Only the guards that keep it from rounding the weights of a float layer between quantizers.
void guard_float_layers(Writer& writer);

/// Replaces each operator that lies between 8-bit quantizers by its integer form, such as QLinearConv, under the same
/// name. What has no such form keeps its quantizers. Inputs, outputs and metadata stay as they are.
Graph to_qoperator(Graph qdq);

}  // namespace octile
