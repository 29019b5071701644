#include "octile/nncase.h"

#include "api/job.h"
#include "backends/kendryte/backend.h"
#include "backends/kendryte/entrance.h"
#include "base/fail.h"
#include "io/onnx.h"
#include "options/check.h"

namespace octile {

std::vector<KmodelInput> kmodel_inputs(const ModelSource& model, const NncaseOptions& nncase, const Control& control) {
  Monitor monitor(control);
  return kendryte::entrance_for(read_onnx(model, monitor), nncase).inputs;
}

Result quantize_for_nncase(const ModelSource& model, const Data& samples, const NncaseOptions& nncase,
                           const Options& options, const Control& control) {
  check_options(options, Command::quantize);
  if (!samples.reader) fail_input("nncase's settings need samples from a reader. For a folder, call quantize");
  if (options.bake_preprocessing) fail_input("bake_preprocessing conflicts with nncase's settings. Set preprocess");
  Job job(model, options, control);
  if (!job.target.runtime.compiles) {
    fail_input("nncase's settings are for the targets k210 and k230, not '{}'", job.target.name);
  }
  kendryte::Entrance entrance = kendryte::entrance_for(job.original, nncase);
  const KendryteBackend backend(kendryte::extras_for(job.target.name, nncase, entrance));
  job.backend = &backend;
  return quantize_job(job, kendryte::float_feeds(samples, entrance, nncase.model_layout));
}

}  // namespace octile
