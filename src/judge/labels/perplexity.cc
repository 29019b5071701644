#include <cmath>

#include "base/fail.h"
#include "judge/findings.h"
#include "judge/labels/labels.h"
#include "judge/language.h"

namespace octile::judging {
namespace {

/// Each token is the label of the position before it.
class PerplexityMetric final : public TrueMetric {
 public:
  PerplexityMetric(const MetricSetup& setup, const LanguageModel& judge)
      : TrueMetric(setup), judge_(judge), passages_(setup.models - 1) {}

  void add(const LabelledFeed& feed) override {
    for (const Subject& subject : feed.subjects) count(subject, true);
    for (std::size_t i = 0; i < passages_.size(); ++i) {
      for (const LanguageModel::Passage& each : judge_.passages({feed.sample, feed.outputs[0], feed.outputs[i + 1]})) {
        if (each.predicted > 0) passages_[i].push_back(each);
      }
    }
  }

 private:
  std::vector<ModelEvaluation> results() override {
    std::vector<ModelEvaluation> all;
    for (const std::vector<LanguageModel::Passage>& passages : passages_) {
      if (passages.empty()) fail_input("no sample has two tokens, so there is no perplexity. Give longer samples");
      const auto perplexity = [&](std::span<const int> draws, double LanguageModel::Passage::*surprise) {
        Fraction sums;
        for (std::size_t i = 0; i < passages.size(); ++i)
          sums = {sums.above + draws[i] * passages[i].*surprise, sums.below + draws[i] * passages[i].predicted};
        return std::exp(sums.above / sums.below);
      };
      const double base = perplexity(std::vector(passages.size(), 1), &LanguageModel::Passage::float_surprise);
      const Estimate change =
          bootstrap(passages.size(), {1 - base, std::exp(kMostNats)}, [&](std::span<const int> draws) {
            return perplexity(draws, &LanguageModel::Passage::surprise) -
                   perplexity(draws, &LanguageModel::Passage::float_surprise);
          });
      all.push_back(paired_result("perplexity", "", base, change));
      all.back().drop = change.value;
    }
    return all;
  }

  const LanguageModel& judge_;
  std::vector<std::vector<LanguageModel::Passage>> passages_;  // by result
};

}  // namespace

std::unique_ptr<TrueMetric> perplexity_metric(const MetricSetup& setup) {
  const auto& judge = dynamic_cast<const LanguageModel&>(*setup.judge.findings().main);
  return judge.predicts_next_token() ? std::make_unique<PerplexityMetric>(setup, judge) : nullptr;
}

}  // namespace octile::judging
