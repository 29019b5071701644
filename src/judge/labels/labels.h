#pragma once

// A task's real metric, against the right answers.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/monitor.h"
#include "data/source.h"
#include "judge/intervals.h"
#include "judge/judge.h"
#include "octile/evaluate.h"

namespace octile::judging {

/// One row of a feed.
struct Subject {
  Origin origin;
  std::size_t row_in_data = 0;  ///< among the rows that were read
};

struct LabelledFeed {
  const Sample& sample;
  std::span<const Subject> subjects;  ///< by row
  std::span<const Outputs> outputs;   ///< float32, by model, with the float model's first
};

/// What a metric is made from. All of it outlives the metric, but for the judge, which the metric's owner keeps.
struct MetricSetup {
  const Graph& model;
  const Judge& judge;
  const Options& options;
  std::size_t models = 0;  ///< the float model included
  std::optional<std::size_t> samples_available;
  bool reads_all = true;
  Monitor& monitor;
};

class TrueMetric {
 public:
  explicit TrueMetric(const MetricSetup& setup) : path_(setup.options.labels), monitor_(setup.monitor) {}
  virtual ~TrueMetric() = default;

  virtual void add(const LabelledFeed& feed) = 0;
  /// The metric's fields, for each result. Throws if no sample had a label, and warns if only some had.
  std::vector<ModelEvaluation> finish();
  /// That had a label.
  std::size_t samples() const { return labelled_; }

 protected:
  /// Passes `found` on.
  bool count(const Subject& subject, bool found);
  virtual std::vector<ModelEvaluation> results() = 0;

  const std::filesystem::path path_;
  Monitor& monitor_;

 private:
  std::size_t labelled_ = 0, unlabelled_ = 0;
  std::filesystem::path first_unlabelled_;
};

/// Null if there are no labels and the task needs some. Throws if the labels cannot suit the task.
std::unique_ptr<TrueMetric> true_metric(const MetricSetup& setup);

std::unique_ptr<TrueMetric> top1_metric(const MetricSetup& setup);
std::unique_ptr<TrueMetric> map_metric(const MetricSetup& setup);
std::unique_ptr<TrueMetric> iou_metric(const MetricSetup& setup);
std::unique_ptr<TrueMetric> psnr_metric(const MetricSetup& setup);
/// Null unless the model predicts the next token.
std::unique_ptr<TrueMetric> perplexity_metric(const MetricSetup& setup);

/// For a metric of which more is better.
ModelEvaluation paired_result(std::string metric, std::string unit, double float_value, const Estimate& change);

}  // namespace octile::judging
