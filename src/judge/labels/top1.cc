#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "judge/classify.h"
#include "judge/findings.h"
#include "judge/labels/class_labels.h"
#include "judge/labels/matching.h"

namespace octile::judging {
namespace {

constexpr std::size_t kTopFew = 5;

class Top1Metric final : public TrueMetric {
 public:
  explicit Top1Metric(const MetricSetup& setup)
      : TrueMetric(setup),
        head_(dynamic_cast<const Classifier&>(*setup.judge.findings().main).heads().front()),
        classes_(head_.form == ScoreHead::Form::labels ? 0 : head_.classes()),
        labels_(read_class_labels(path_, {classes_, setup.judge.findings().class_names}, monitor_)),
        names_(path_),
        order_(setup, labels_.classes.size()),
        counts_(setup.models) {
    for (const std::string& file : labels_.files) names_.add(file);
  }

  void add(const LabelledFeed& feed) override {
    if (ScoreRows(head_, feed.outputs.front()).size() != feed.subjects.size())
      fail_input("--labels gives one class for each sample, but the model chooses several. Leave --labels out");
    for (std::size_t row = 0; row < feed.subjects.size(); ++row) {
      const std::optional<int> truth = class_of(feed.subjects[row]);
      if (!count(feed.subjects[row], truth.has_value())) continue;
      const int float_choice = ScoreRows(head_, feed.outputs.front()).best(row);
      one_above_ += float_choice == *truth + 1 ? 1 : 0;
      one_below_ += float_choice == *truth - 1 ? 1 : 0;
      for (std::size_t model = 0; model < counts_.size(); ++model) {
        const ScoreRows scores(head_, feed.outputs[model]);
        const bool right = scores.best(row) == *truth, was_right = float_choice == *truth;
        counts_[model].right += right ? 1 : 0;
        counts_[model].gained += right && !was_right ? 1 : 0;
        counts_[model].lost += was_right && !right ? 1 : 0;
        counts_[model].near += classes_ > kTopFew && is_among_top_few(scores, row, *truth) ? 1 : 0;
      }
    }
  }

 private:
  struct Counts {
    std::size_t right = 0, near = 0, gained = 0, lost = 0;
  };

  std::optional<int> class_of(const Subject& subject) {
    if (labels_.files.empty()) return labels_.classes[order_.find(subject)];
    std::optional<int> found;
    for (const std::size_t index : names_.find(subject)) {
      if (found && found != labels_.classes[index])
        fail_input("'{}' gives '{}' two different classes. Keep one", utf8(path_), labels_.files[index]);
      found = labels_.classes[index];
    }
    return found;
  }

  static bool is_among_top_few(const ScoreRows& scores, std::size_t row, int truth) {
    std::vector<float> logits;
    scores.read_logits(row, logits);
    std::size_t ahead = 0;
    for (int i = 0; i < std::ssize(logits); ++i)
      ahead += logits[i] < logits[truth] || (logits[i] == logits[truth] && i >= truth) ? 0 : 1;
    return ahead < kTopFew;
  }

  std::vector<ModelEvaluation> results() override {
    if (labels_.files.empty()) order_.check_all_used();
    const auto share = [&](std::size_t count) {
      return 100 * static_cast<double>(count) / static_cast<double>(samples());
    };
    const Counts& base = counts_.front();
    if (const std::size_t shifted = std::max(one_above_, one_below_);
        shifted > 2 * base.right + 4 && share(shifted) > 50 && classes_ != 2) {
      monitor_.warn(
          text("the float model mostly chooses the class one {} the label's. Number the labels as the model does",
               one_above_ > one_below_ ? "above" : "below"));
    }
    std::vector<ModelEvaluation> all;
    for (const Counts& counts : std::span(counts_).subspan(1)) {
      all.push_back(
          paired_result("top-1", "%", share(base.right), paired_change(counts.gained, counts.lost, samples())));
      all.back().value = share(counts.right);
      if (classes_ > kTopFew) all.back().others = {{"top-5", share(base.near), share(counts.near)}};
    }
    return all;
  }

  ScoreHead head_;
  std::size_t classes_;
  ClassLabels labels_;
  FileNames names_;
  LabelOrder order_;
  std::vector<Counts> counts_;
  std::size_t one_above_ = 0, one_below_ = 0;
};

}  // namespace

std::unique_ptr<TrueMetric> top1_metric(const MetricSetup& setup) { return std::make_unique<Top1Metric>(setup); }

}  // namespace octile::judging
