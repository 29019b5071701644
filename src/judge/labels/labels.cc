#include "judge/labels/labels.h"

#include "base/fail.h"
#include "base/text.h"
#include "judge/findings.h"

namespace octile::judging {

bool TrueMetric::count(const Subject& subject, bool found) {
  if (!found && unlabelled_ == 0) first_unlabelled_ = subject.origin.file;
  ++(found ? labelled_ : unlabelled_);
  return found;
}

std::vector<ModelEvaluation> TrueMetric::finish() {
  if (labelled_ == 0) {
    fail_input("the labels '{}' name none of the samples, such as '{}'. Give the labels that belong to --data",
               utf8(path_), utf8(first_unlabelled_));
  }
  if (unlabelled_ > 0) {
    monitor_.warn(text("left out {} that '{}' has no label for, such as '{}'", counted(unlabelled_, "sample"),
                       utf8(path_), utf8(first_unlabelled_)));
  }
  return results();
}

std::unique_ptr<TrueMetric> true_metric(const MetricSetup& setup) {
  const Task task = setup.judge.task();
  const std::filesystem::path& labels = setup.options.labels;
  if (labels.empty()) return task == Task::language ? perplexity_metric(setup) : nullptr;
  if (std::error_code ignored; !std::filesystem::exists(labels, ignored))
    fail_input("cannot read --labels '{}': there is no such file or folder", utf8(labels));
  if (task == Task::classify) return top1_metric(setup);
  if (task == Task::segment) return iou_metric(setup);
  if (task == Task::image) return psnr_metric(setup);
  if (task == Task::detect && !setup.judge.findings().claims.empty()) return map_metric(setup);
  if (task == Task::detect) {
    fail_input(
        "'{}' gives raw heads, whose boxes need anchors that are not in the model, so it has no mAP. Export it "
        "with its boxes decoded, or leave --labels out",
        setup.model.facts.label);
  }
  fail_input(
      "the task of '{}' is {}, and --labels serves only classify, detect, segment and image. Name the task with "
      "--task, or leave --labels out",
      setup.model.facts.label, name_of(task));
}

ModelEvaluation paired_result(std::string metric, std::string unit, double float_value, const Estimate& change) {
  return {.metric = std::move(metric),
          .unit = std::move(unit),
          .float_value = float_value,
          .value = float_value + change.value,
          .interval = change.interval,
          .drop = 0 - change.value};
}

}  // namespace octile::judging
