// Lifts the fewest layers that it must: up to the knee of accuracy against speed, or as far as the user's needs ask.

#include <algorithm>
#include <cmath>
#include <map>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"
#include "refine/policy.h"
#include "refine/steps.h"

namespace octile {
namespace {

class Repairer {
 public:
  Repairer(const Draft& draft, const Sensitivity& sensitivity, Evidence& evidence)
      : draft_(draft),
        evidence_(evidence),
        needs_(evidence.recipe.needs),
        speed_(draft.graph, evidence.target, measured_sizes(draft.graph, evidence.statistics)),
        scores_{{0, evidence.score_of_current(draft)}},
        stage_(evidence.monitor, "Repairing", 0, "trial"),
        lifts_(rank_lifts(draft, sensitivity, speed_, evidence.target,
                          needs_.of_accuracy() || scores_[0].sqnr_db < kFairDb, evidence.monitor)) {
    while (needs_.min_speedup && lifts_.size() > 1 && speed_.float_time() < *needs_.min_speedup * lifts_.back().time)
      lifts_.pop_back();
  }

  Outcomes repair(Draft& draft) && {
    std::size_t count = needs_.metric ? count_for_metric() : count_by_default();
    if (needs_.min_sqnr)
      count =
          fewest_from(count, [&](std::size_t each) { return score_at(each).sqnr_db >= *needs_.min_sqnr + kMarginDb; });
    if (count == 0) return outcome("repair", "no layer is worth its cost in speed" + of_metric_, false);
    const double gain = gain_at(count, 0);
    draft = with_lifts(std::move(draft), lifts_, count);
    std::size_t layers = 0;
    for (NodeId id = 0; id < std::ssize(draft.choices); ++id) {
      if (draft.choices[id] && draft.choices[id]->cause == Cause::sensitive && layer_of(draft.graph, id)) ++layers;
    }
    return outcome("repair", text("{:+.1f} dB from {} lifted{}", gain, counted(layers, "layer"), of_metric_));
  }

 private:
  std::size_t most() const { return lifts_.size() - 1; }

  const Score& score_at(std::size_t count) {
    if (!scores_.contains(count)) {
      scores_[count] = evidence_.score(with_lifts(draft_, lifts_, count));
      stage_.advance();
    }
    return scores_[count];
  }

  /// Lifting only removes error, so either measure may show it. One close call can hide it from the pooled one.
  double gain_at(std::size_t count, std::size_t over) {
    return std::max(score_at(count).gain_over(score_at(over)), score_at(count).typical_db - score_at(over).typical_db);
  }

  /// Found by bisection. All of the lifts if no count satisfies.
  std::size_t fewest_from(std::size_t least, const std::function<bool(std::size_t)>& satisfies) const {
    if (satisfies(least)) return least;
    std::size_t enough = most();
    for (++least; least < enough;) {
      const std::size_t middle = (least + enough) / 2;
      if (satisfies(middle)) {
        enough = middle;
      } else {
        least = middle + 1;
      }
    }
    return enough;
  }

  std::size_t count_by_default() {
    std::size_t count = lifts_to_knee(lifts_, score_at(0).sqnr_db, speed_.float_time());
    if (gain_at(count, 0) <= 0) count = 0;
    const std::size_t further = lifts_for_large_gain(lifts_, count, score_at(count).sqnr_db, speed_.float_time());
    if (gain_at(further, count) >= kLargeGainDb / 2) count = further;
    // Errors that ruin an output do not add up as the ranking assumes, so only trials can find where they end.
    if (score_at(count).sqnr_db >= kRuinedDb || score_at(most()).sqnr_db < kRuinedDb) return count;
    const double wanted = std::min(kFairDb, score_at(most()).sqnr_db - kMarginDb);
    return fewest_from(count, [&](std::size_t each) { return score_at(each).sqnr_db >= wanted; });
  }

  double metric_of(const Graph& graph) const {
    const TemporaryFolder folder;
    write_onnx(graph, folder.path() / "trial.onnx", evidence_.monitor);
    const double value = needs_.metric(folder.path() / "trial.onnx");
    if (std::isnan(value)) fail_input("the metric gave NaN. It must give a number, higher for a better model");
    return value;
  }

  std::size_t count_for_metric() {
    const double of_float = metric_of(evidence_.reference);
    std::map<std::size_t, double> drops;
    const auto within = [&](std::size_t count) {
      if (!drops.contains(count))
        drops[count] =
            of_float - metric_of(realise(with_lifts(draft_, lifts_, count), evidence_.target, evidence_.monitor));
      stage_.advance();
      return drops[count] <= *needs_.max_drop;
    };
    const std::size_t count = fewest_from(0, within);
    if (!within(count)) {
      fail_limit(
          "max_drop {} cannot be met: the metric falls by {:.4g} even with the most sensitive layers lifted. Allow "
          "more",
          *needs_.max_drop, drops[count]);
    }
    of_metric_ = text("; the metric falls by {:.4g}", drops[count]);
    return count;
  }

  const Draft& draft_;
  Evidence& evidence_;
  const Needs& needs_;
  SpeedModel speed_;
  std::map<std::size_t, Score> scores_;  // by the count of lifts
  Stage stage_;
  std::vector<Lift> lifts_;
  std::string of_metric_;
};

}  // namespace

Outcomes steps::mix_precisions(Draft& draft, Evidence& evidence) {
  const Survey* survey = evidence.survey(draft);
  return survey == nullptr ? Outcomes() : Repairer(draft, survey->of(draft), evidence).repair(draft);
}

}  // namespace octile
