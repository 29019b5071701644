#include "octile/evaluate.h"

#include "failure.h"
#include "job.h"
#include "octile/folder.h"
#include "printing.h"

namespace octile::cli {
namespace {

template <typename Answer>
void answer_or_fall_short(const Job& job, const Answer& answer, const std::string& shortfall) {
  if (shortfall.empty() || !job.wants_json()) job.answer(answer);
  if (shortfall.empty()) return;
  if (job.wants_json()) {
    // The figures and the error share one object. A failure is reported once only, so no second object follows.
    std::string json = with_member(to_json(answer), "exit_code", std::to_string(static_cast<int>(ErrorKind::limit)));
    json = with_member(std::move(json), "kind", json_string("limit"));
    print(with_member(std::move(json), "error", json_string(shortfall)));
    report_failure(ErrorKind::limit, shortfall, false);
  }
  throw Error(ErrorKind::limit, shortfall);
}

void run_evaluate(Job& job) {
  const std::vector<std::filesystem::path> results = job.paths("RESULT");
  if (job.names_folder("FLOAT")) {
    const FolderReport report = evaluate_folder(job.path("FLOAT"), results, job.data(), job.options(), job.control());
    return answer_or_fall_short(job, report, report.shortfall);
  }
  const Evaluation evaluation =
      evaluate(job.path("FLOAT"), {results.begin(), results.end()}, job.data(), job.options(), job.control());
  answer_or_fall_short(job, evaluation, evaluation.shortfall);
}

Subcommand describe_evaluate() {
  return {.name = "evaluate",
          .summary = "Measure the task's own metric, such as top-1 or mAP, before and after.",
          .example = "evaluate model.onnx model.int8.onnx --data photos/ --preprocess imagenet --labels labels.csv",
          .rank = 15,
          .options = Command::evaluate,
          .parameters = {{"FLOAT", "", "The float ONNX model, or a model folder."},
                         {.name = "RESULT",
                          .help = "Its quantized forms: ONNX by any tool, OpenVINO IR, or folders.",
                          .repeats = true},
                         data_parameter()},
          .run = run_evaluate};
}

const Registration kEvaluateCommand(describe_evaluate);

}  // namespace
}  // namespace octile::cli
