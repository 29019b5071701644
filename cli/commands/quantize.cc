#include "octile/quantize.h"

#include "checkpoint.h"
#include "job.h"
#include "printing.h"

namespace octile::cli {
namespace {

std::filesystem::path default_output(const std::filesystem::path& model, const Options& options) {
  if (options.target == "k210" || options.target == "k230") return model.stem().concat(".kmodel");
  const std::string type(options.mode == Mode::weights4 ? "int4" : name_of(options.activations));
  return model.stem().concat("." + type + ".onnx");
}

void run(Job& job) {
  const ModelSource model = job.path("MODEL");
  Options options = job.options();
  const std::filesystem::path output = job.output().empty() ? default_output(model.path, options) : job.output();
  const Checkpoint checkpoint(options, job.data(), output);
  if (job.is_on("--dry-run")) {
    if (!job.output().empty()) check_output(output, model, options);
    job.answer(dry_run(model, options, job.control()));
    return;
  }

  check_output(output, model, options);
  const Result result = quantize(model, job.data(), options, job.control());
  job.begin_writing();
  result.save(output, job.control());
  checkpoint.remove();
  job.summarise(to_text(result.report()) + "\nSaved " + utf8(output),
                with_member(to_json(result.report()), "output", json_string(utf8(output))));
}

Subcommand describe() {
  return {.name = "quantize",
          .summary = "Quantize a model, then compare it with the float one and time both.",
          .example = "quantize resnet.onnx --data photos/ --preprocess imagenet -o resnet.int8.onnx",
          .rank = 0,
          .options = Command::quantize,
          .parameters = {{"MODEL", "", "The float ONNX model."},
                         data_parameter(),
                         output_parameter("Where to save the result: .onnx, .xml for OpenVINO IR, or .kmodel. "
                                          "Default: the model's name with .int8.onnx, in the current folder."),
                         {"--dry-run", "", "Show what each rule matches, the plan and the memory needed, and stop."}},
          .run = run};
}

const Registration kRegistration(describe);

}  // namespace
}  // namespace octile::cli
