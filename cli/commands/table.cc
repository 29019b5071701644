#include "checkpoint.h"
#include "job.h"
#include "octile/statistics.h"
#include "printing.h"

namespace octile::cli {
namespace {

TableOutput output_of(const Job& job) {
  TableOutput output{.path = job.output(), .header = job.word("--header")};
  if (job.has("--format")) output.format = job.word("--format");
  if (output.path.empty()) output.path = output.format == "aimet" ? "calibration.encodings" : "calibration.cache";
  return output;
}

void run_table(Job& job) {
  const std::filesystem::path model = job.path("MODEL");
  Options options = job.options();
  const TableOutput output = output_of(job);
  // Beside a folder that does not exist yet, not inside it.
  const Checkpoint checkpoint(options, job.data(),
                              output.path.has_filename() ? output.path : output.path.parent_path());
  add_table_output(job.files(), output);

  const CalibrationTable table = make_table(model, job.data(), options, job.control());
  job.begin_writing();
  std::string names, json_names;
  for (const std::filesystem::path& file : save_table(table, output)) {
    names += (names.empty() ? "" : ", ") + utf8(file);
    json_names += (json_names.empty() ? "" : ", ") + json_string(utf8(file));
  }
  checkpoint.remove();
  job.summarise(to_text(table) + "\nSaved " + names, with_member(to_json(table), "files", "[" + json_names + "]"));
}

Subcommand describe_table() {
  return {.name = "table",
          .summary = "Write a calibration table for TensorRT, ONNX Runtime or AIMET.",
          .example = "table model.onnx --stats all.stats --format tensorrt -o calibration.cache",
          .rank = 12,
          .options = Command::table,
          .parameters = {{"MODEL", "", "The float ONNX model."},
                         data_parameter(),
                         {"--format", "FORMAT",
                          "tensorrt for TensorRT's own cache, aimet for AIMET's encodings, or onnxruntime for ONNX "
                          "Runtime's .flatbuffers, .json "
                          "and .cache. Default: tensorrt."},
                         output_parameter("The file; for onnxruntime, a folder or the name of one of the three. "
                                          "Default: calibration.cache, or calibration.encodings."),
                         {"--header", "LINE",
                          "The first line of TensorRT's cache, which must fit its version and calibrator. Default: "
                          "TRT-100300-EntropyCalibration2."}},
          .run = run_table};
}

const Registration kTableCommand(describe_table);

}  // namespace
}  // namespace octile::cli
