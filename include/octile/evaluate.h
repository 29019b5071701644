#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "octile/control.h"
#include "octile/export.h"
#include "octile/inputs.h"
#include "octile/options.h"
#include "octile/task.h"

namespace octile {

/// A further metric, of the float model and of a result.
struct MetricPair {
  std::string metric;
  double float_value = 0;
  double value = 0;
};

/// One result beside the float model, on the same samples.
struct ModelEvaluation {
  std::string model;
  std::string runtime;  ///< with its version
  std::string metric;   ///< such as "top-1" or "mAP"; without labels, that of `agreement`
  std::string unit;
  double float_value = 0;  ///< shares and mAP run from 0 to 100
  double value = 0;
  Interval interval;  ///< of `value - float_value`, paired by sample
  double drop = 0;    ///< how much worse the result is, whichever way the metric runs
  std::vector<MetricPair> others;
  TaskFigure agreement;  ///< with the float model's own answers
  double sqnr_db = 0;    ///< of the worst output
};

struct Evaluation {
  std::string float_model;
  std::string task;
  bool labelled = false;  ///< the metric is against the right answers, not against the float model's
  std::size_t samples = 0;
  std::vector<ModelEvaluation> results;
  std::string shortfall;  ///< says which results drop further than `max_drop`; empty if none does
  std::vector<std::string> notes;
  std::vector<std::string> warnings;
};

/// Streams the data once through the float model and through each result on its own runtime, and gives the task's
/// metric against `options.labels`. A result is any tool's ONNX model, or OpenVINO IR. All samples are used unless
/// `options.samples` says otherwise.
OCTILE_API Evaluation evaluate(const ModelSource& float_model, const std::vector<ModelSource>& results,
                               const Data& data, const Options& options = {}, const Control& control = {});

OCTILE_API std::string to_text(const Evaluation& evaluation);
OCTILE_API std::string to_json(const Evaluation& evaluation);

}  // namespace octile
