#include "job.h"
#include "octile/error.h"
#include "octile/plan_file.h"
#include "printing.h"

namespace octile::cli {
namespace {

void run_apply(Job& job) {
  const ModelSource model = job.path("MODEL");
  const std::filesystem::path& output = job.output();
  if (output.empty()) throw Error(ErrorKind::input, "name the file to write with -o");
  const SavedPlan plan = load_plan(job.path("PLAN"));
  Options options = job.options();
  options.no_verify = options.no_verify || job.is_on("--no-verify");
  add_result_output(job.files(), output, plan);
  const Result result = apply(model, plan, job.data(), options, job.control());
  job.begin_writing();
  result.save(output, job.control());
  job.summarise(to_text(result.report()) + "\nSaved " + utf8(output),
                with_member(to_json(result.report()), "output", json_string(utf8(output))));
}

Subcommand describe_apply() {
  Parameter data = data_parameter();
  data.help = "Samples to check the result on. Nothing is calibrated.";
  return {.name = "apply",
          .summary = "Quantize a model by a saved plan, perhaps an edited one, without calibration.",
          .example = "apply model.onnx plan.json --data samples/ -o model.int8.onnx",
          .rank = 40,
          .options = Command::compare,
          .parameters = {{"MODEL", "", "The float ONNX model that the plan was made for."},
                         {"PLAN", "", "From 'octile quantize --save-plan'."},
                         data,
                         output_parameter("Where to save the result: .onnx, or .xml for OpenVINO IR."),
                         {"--no-verify", "", "Do not load, compare or time the result."}},
          .run = run_apply};
}

const Registration kApplyCommand(describe_apply);

}  // namespace
}  // namespace octile::cli
