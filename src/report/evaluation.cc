#include "base/fail.h"
#include "base/text.h"
#include "judge/tally.h"
#include "octile/evaluate.h"
#include "report/summary_json.h"
#include "report/summary_text.h"

namespace octile {
namespace {

Json evaluated_json(const ModelEvaluation& result) {
  Json others = Json::object(), agreement_others = Json::object();
  for (const MetricPair& other : result.others)
    others[other.metric] = {{"float", other.float_value}, {"quantized", other.value}};
  const TaskFigure& agreement = result.agreement;
  for (const auto& [name, value] : agreement.others) agreement_others[name] = value;
  return {{"model", result.model},
          {"runtime", result.runtime},
          {"float", result.float_value},
          {"quantized", result.value},
          {"difference", result.value - result.float_value},
          {"interval", {result.interval.low, result.interval.high}},
          {"drop", result.drop},
          {"others", others},
          {"agreement",
           {{"metric", agreement.metric},
            {"value", agreement.value},
            {"interval", {agreement.interval.low, agreement.interval.high}},
            {"others", agreement_others}}},
          {"sqnr_db", result.sqnr_db}};
}

/// A change needs a decimal more than a level.
std::string change_text(double change, const ModelEvaluation& result) {
  return text("{:+.{}f}", change, result.metric == "cosine" ? 4 : 2);
}

std::vector<std::string> evaluated_lines(const ModelEvaluation& result, bool labelled) {
  std::vector<std::string> lines = {text("{} on {}", result.model, result.runtime)};
  if (labelled) {
    const bool by_chance = result.interval.low <= 0 && result.interval.high >= 0;
    lines.push_back(
        text("{} {}: a change of {} ({} to {}){}", result.metric, metric_text(result.value, result.metric, result.unit),
             change_text(result.value - result.float_value, result), change_text(result.interval.low, result),
             change_text(result.interval.high, result), by_chance ? ", which may be chance" : ""));
  }
  for (const MetricPair& other : result.others)
    lines.push_back(text("{} {}", other.metric, metric_text(other.value, other.metric, result.unit)));
  lines.push_back(describe(result.agreement));
  for (const auto& [name, value] : result.agreement.others) {
    if (!name.ends_with("perplexity")) lines.push_back(text("{} {:.4g}", name, value));
  }
  return lines;
}

}  // namespace

std::string to_json(const Evaluation& evaluation) {
  Json json = {{"float_model", evaluation.float_model},
               {"task", evaluation.task},
               {"labelled", evaluation.labelled},
               {"samples", evaluation.samples}};
  if (!evaluation.results.empty()) {
    json["metric"] = evaluation.results.front().metric;
    json["unit"] = evaluation.results.front().unit;
    json.update(evaluated_json(evaluation.results.front()));
  }
  json["results"] = array_of(evaluation.results, evaluated_json);
  json["notes"] = evaluation.notes;
  json["warnings"] = evaluation.warnings;
  return written(json);
}

std::string to_text(const Evaluation& evaluation) {
  std::string page =
      text("Task {}, on {} {}. Brackets hold 95% intervals.\n", evaluation.task, counted(evaluation.samples, "sample"),
           evaluation.labelled ? "with their right answers" : "with the float model's answers as the truth");
  std::vector<std::string> float_lines = {evaluation.float_model};
  if (evaluation.labelled && !evaluation.results.empty()) {
    const ModelEvaluation& first = evaluation.results.front();
    float_lines.push_back(text("{} {}", first.metric, metric_text(first.float_value, first.metric, first.unit)));
    for (const MetricPair& other : first.others)
      float_lines.push_back(text("{} {}", other.metric, metric_text(other.float_value, other.metric, first.unit)));
  }
  add_rows(page, "Float", float_lines);
  for (const ModelEvaluation& result : evaluation.results)
    add_rows(page, "Result", evaluated_lines(result, evaluation.labelled));
  for (const std::string& note : evaluation.notes) page += text("Note: {}\n", printable(note));
  for (const std::string& warning : evaluation.warnings) page += text("Warning: {}\n", printable(warning));
  return page;
}

}  // namespace octile
