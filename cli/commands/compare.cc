#include "octile/compare.h"

#include "job.h"

namespace octile::cli {
namespace {

void run(Job& job) {
  job.answer(compare(job.path("FLOAT"), job.path("QUANTIZED"), job.data(), job.options(), job.control()));
}

Subcommand describe() {
  return {.name = "compare",
          .summary = "Find where a quantized model's error comes from, and where its time goes.",
          .example = "compare model.onnx model.int8.onnx --data samples/ --html report.html",
          .rank = 20,
          .options = Command::compare,
          .parameters = {{"FLOAT", "", "The float ONNX model."},
                         {"QUANTIZED", "", "Its quantized form, made by any tool."},
                         data_parameter()},
          .run = run};
}

const Registration kRegistration(describe);

}  // namespace
}  // namespace octile::cli
