#include "octile/compare.h"

#include "html_samples.h"
#include "job.h"
#include "octile/folder.h"
#include "octile/html.h"

namespace octile::cli {
namespace {

void save_page(const Job& job, const Comparison& comparison, std::size_t shown) {
  if (!job.has("--html")) return;
  const std::string page = to_html(comparison, shown);
  job.begin_writing();
  save_html(page, job.path("--html"));
}

void run_compare(Job& job) {
  const std::size_t shown = html_samples(job);
  if (job.has("--html")) job.files().add_output("--html", job.path("--html"));
  if (job.names_folder("FLOAT")) {
    job.require_one_model("FLOAT", {"--html"});
    const FolderReport report =
        compare_folder(job.path("FLOAT"), job.path("QUANTIZED"), job.data(), job.options(), job.control());
    save_page(job, std::get<Comparison>(report.files.front().answer), shown);
    return job.answer(report);
  }
  const Comparison comparison =
      compare(job.path("FLOAT"), job.path("QUANTIZED"), job.data(), job.options(), job.control());
  save_page(job, comparison, shown);
  job.answer(comparison);
}

Subcommand describe_compare() {
  return {.name = "compare",
          .summary = "Find where a quantized model's error comes from, and where its time goes.",
          .example = "compare model.onnx model.int8.onnx --data samples/ --html report.html",
          .rank = 20,
          .options = Command::compare,
          .parameters = {{"FLOAT", "", "The float ONNX model, or a model folder."},
                         {"QUANTIZED", "", "Its quantized form, made by any tool: ONNX, OpenVINO IR, or a folder."},
                         data_parameter(),
                         {"--html", "FILE", "Also write a report: one page that works offline."},
                         html_samples_parameter()},
          .run = run_compare};
}

const Registration kCompareCommand(describe_compare);

}  // namespace
}  // namespace octile::cli
