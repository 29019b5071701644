#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "octile/plan.h"
#include "octile/report.h"

namespace octile {

/// One node of the float model, with the nodes after it that read nothing else, such as its activation. Each figure is
/// signal over error in decibels: 100 means unchanged, and an absent one was not measured.
struct LayerError {
  std::string node;
  std::string op;
  bool layer = false;                    ///< a convolution, matrix product, recurrent cell or embedding lookup
  std::string tensor;                    ///< where the error is measured
  std::vector<std::string> computed_by;  ///< its nodes in the quantized model
  std::optional<double> alone_db;        ///< of the tensor, with only this quantized
  std::optional<double> accumulated_db;  ///< of the tensor, in the whole quantized model
  std::optional<double> effect_db;       ///< of the model's outputs, with only this quantized
  bool rescaled = false;                 ///< its channels were equalised, and the figures allow for that
};

/// What one QuantizeLinear node was given.
struct Clipping {
  std::string node;
  std::string tensor;
  Range range;                           ///< that its codes span
  Range seen;                            ///< the least and the greatest value
  double clipped = 0;                    ///< share of values more than half a step outside the range
  std::vector<std::uint64_t> histogram;  ///< equal bins over `seen`
};

/// One kind of operator as the result's runtime runs it, after fusing.
struct OperatorTime {
  std::string op;
  std::size_t float_nodes = 0;
  double float_ms = 0;
  std::size_t quantized_nodes = 0;
  double quantized_ms = 0;
};

struct ComparisonState;

struct Comparison {
  std::string float_model;
  std::string quantized_model;
  std::uint64_t float_bytes = 0;
  std::uint64_t bytes = 0;
  Verification verification;
  std::size_t layer_samples = 0;        ///< behind the layers' own errors and the clipping
  std::size_t effect_samples = 0;       ///< behind their effects on the outputs
  std::vector<LayerError> layers;       ///< in order of execution
  std::vector<LayerHarm> worst_layers;  ///< those whose effect was measured, the most sensitive first
  std::vector<Clipping> clipping;       ///< in order of execution
  std::vector<OperatorTime> operators;  ///< the slowest in the quantized model first
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
  std::shared_ptr<const ComparisonState> state;  ///< the model, for the HTML report
  bool anything_quantized = true;                ///< false if it is the float model again
};

/// Runs a float model and any tool's quantized form of it on the samples, and finds where the error comes from.
/// The quantized model is ONNX or OpenVINO IR, and runs on the runtime that it was made for.
OCTILE_API Comparison compare(const ModelSource& float_model, const ModelSource& quantized_model, const Data& data,
                              const Options& options = {}, const Control& control = {});

OCTILE_API std::string to_text(const Comparison& comparison);
OCTILE_API std::string to_json(const Comparison& comparison);

}  // namespace octile
