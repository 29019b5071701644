#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "backends/backend.h"

namespace octile {

/// A quantized model that octile or any other tool saved: ONNX, or a runtime's own kind of file such as OpenVINO IR.
class SavedResult {
 public:
  /// Throws unless it takes and gives what `float_model` does; for a runtime's own file, `load` throws that.
  /// `float_model` must outlive it.
  SavedResult(const ModelSource& source, const Graph& float_model, Monitor& monitor);

  /// The one that it was made for. ONNX Runtime for another tool's ONNX model.
  const RuntimeFacts& runtime() const { return runtime_; }
  const Backend& backend() const { return backend_for(runtime_); }
  /// Takes the float model's samples, and gives its outputs in its order.
  std::unique_ptr<LoadedModel> load(const SessionSettings& settings, Floats floats = Floats::float32) const;

  /// The ONNX model as it is stored. Null for a runtime's own file.
  const Graph* stored() const { return stored_ ? &*stored_ : nullptr; }
  /// The same with float inputs and outputs, and the outputs in the float model's order.
  const Graph* graph() const { return graph_ ? &*graph_ : nullptr; }
  const std::string& label() const { return label_; }
  std::uint64_t bytes() const { return bytes_; }

 private:
  std::filesystem::path path_;
  const Graph& float_model_;
  RuntimeFacts runtime_;
  std::optional<Graph> stored_, graph_;
  std::string label_;
  std::uint64_t bytes_ = 0;
};

/// Records the runtime of a target from a file, whose name alone would not tell it later.
void store_runtime(Graph& quantized, const Target& target);

}  // namespace octile
