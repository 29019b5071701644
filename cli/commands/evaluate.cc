#include "octile/evaluate.h"

#include "failure.h"
#include "job.h"
#include "printing.h"

namespace octile::cli {
namespace {

void run_evaluate(Job& job) {
  const std::vector<std::filesystem::path> results = job.paths("RESULT");
  const Evaluation evaluation =
      evaluate(job.path("FLOAT"), {results.begin(), results.end()}, job.data(), job.options(), job.control());
  if (evaluation.shortfall.empty() || !job.wants_json()) job.answer(evaluation);
  if (evaluation.shortfall.empty()) return;
  if (job.wants_json()) {
    // The figures and the error share one object. A failure is reported once only, so no second object follows.
    std::string json =
        with_member(to_json(evaluation), "exit_code", std::to_string(static_cast<int>(ErrorKind::limit)));
    json = with_member(std::move(json), "kind", json_string("limit"));
    print(with_member(std::move(json), "error", json_string(evaluation.shortfall)));
    report_failure(ErrorKind::limit, evaluation.shortfall, false);
  }
  throw Error(ErrorKind::limit, evaluation.shortfall);
}

Subcommand describe_evaluate() {
  return {.name = "evaluate",
          .summary = "Measure the task's own metric, such as top-1 or mAP, before and after.",
          .example = "evaluate model.onnx model.int8.onnx --data photos/ --preprocess imagenet --labels labels.csv",
          .rank = 15,
          .options = Command::evaluate,
          .parameters = {{"FLOAT", "", "The float ONNX model."},
                         {.name = "RESULT",
                          .help = "Its quantized forms: ONNX by any tool, or OpenVINO IR.",
                          .repeats = true},
                         data_parameter()},
          .run = run_evaluate};
}

const Registration kEvaluateCommand(describe_evaluate);

}  // namespace
}  // namespace octile::cli
