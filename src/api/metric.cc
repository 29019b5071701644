#include "api/metric.h"

#include <cmath>

#include "base/fail.h"
#include "base/files.h"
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

}  // namespace

std::function<double(const Graph&)> drop_measure(Job& job) {
  if (!job.options.max_drop) return {};
  return [&job, of_float = std::optional<double>()](const Graph& quantized) mutable {
    if (!of_float) of_float = users_metric(job, job.reference());
    return *of_float - users_metric(job, quantized);
  };
}

}  // namespace octile
