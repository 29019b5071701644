#include "api/metric.h"

#include <cmath>

#include "api/evaluate.h"
#include "base/fail.h"
#include "base/files.h"
#include "calibrate/keeper.h"
#include "io/onnx.h"

namespace octile {
namespace {

double users_metric(Job& job, const Graph& graph) {
  const TemporaryFolder folder;
  write_onnx(graph, folder.path() / "trial.onnx", job.monitor);
  const double value = job.options.metric(folder.path() / "trial.onnx");
  if (std::isnan(value)) fail_input("the metric gave NaN. It must give a number, higher for a better model");
  return value;
}

/// Measures the task's own metric, on as many samples as calibration took.
class TaskDrop {
 public:
  TaskDrop(Job& job, const Data& data, const StatisticsData& statistics)
      : job_(job), path_(data.path), options_(job.data_options()) {
    if (path_.empty()) {
      if (!options_.labels.empty()) fail_input("--labels names files, so the data must be a path, not a reader");
      kept_ = feeds_of(statistics.kept);
      options_ = {.threads = options_.threads, .op_library = options_.op_library, .task = options_.task};
    }
    // A metric that cannot fall and labels that cannot be read are refused before any refining.
    constexpr std::size_t kTrialSamples = 4;
    options_.samples = kTrialSamples;
    require_droppable(evaluate(Session(job.reference(), job.resources.session)));
    options_.samples = statistics.samples;
  }

  double operator()(const Graph& quantized) const {
    SessionSettings settings = job_.resources.session;
    settings.threads = job_.resources.threads;
    const Backend& backend = job_.backend->installed() ? *job_.backend : kEngine;
    return evaluate(*backend.load(quantized, settings)).drop;
  }

 private:
  static inline const Backend kEngine;

  ModelEvaluation evaluate(const Runner& result) const {
    Monitor quiet({.stop = job_.monitor.stop_token()});
    return evaluate_graph(job_.reference(), result, path_.empty() ? Data(kept_) : Data(path_), options_, quiet);
  }

  Job& job_;
  std::filesystem::path path_;
  std::vector<Sample> kept_;
  Options options_;
};

}  // namespace

std::function<double(const Graph&)> drop_measure(Job& job, const Data& data, const StatisticsData& statistics) {
  if (!job.options.max_drop) return {};
  if (data.empty()) fail_input("--max-drop can steer repair only with data. Give some");
  if (!job.options.metric) return TaskDrop(job, data, statistics);
  return [&job, of_float = std::optional<double>()](const Graph& quantized) mutable {
    if (!of_float) of_float = users_metric(job, job.reference());
    return *of_float - users_metric(job, quantized);
  };
}

}  // namespace octile
