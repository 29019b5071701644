#include "refine/repair/repair.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/fail.h"
#include "base/files.h"
#include "base/text.h"
#include "io/onnx.h"
#include "refine/repair/mixed_precision.h"

namespace octile {
namespace {

constexpr double kFairDb = 20;
constexpr double kRuinedDb = 10;
// The share of the result's time that repair may add to a poor result, and to any other.
constexpr double kPoorTime = 0.08;
constexpr double kUsualTime = 0.04;
constexpr double kUsualGrowth = 0.25;
constexpr double kSlightGrowthBytes = 500'000;
// A lift must gain this much for the whole of the result's time, or of its size.
constexpr double kDbForTime = 25;
constexpr double kDbForSize = 4;
constexpr double kDbForLift = 0.1;
// A gain in speed below this is not worth a poor result.
constexpr double kWorthwhileSpeedup = 1.1;
// Past those shares, a result that is not yet good takes only a leap: a whole bit or more, at this price for its time.
constexpr double kGoodDb = 25;
constexpr double kLeapDb = 6;
constexpr double kLeapDbForTime = 70;
constexpr double kPoorLeapDbForTime = 20;
// Needs are checked on other samples than those that steer here.
constexpr double kMarginDb = 1;

/// How many rungs to climb when the user states no need.
std::size_t knee_of(const std::vector<Rung>& ladder, double sqnr_db, double float_time) {
  const Rung& start = ladder.front();
  const auto db_at = [&](const Rung& rung) { return sqnr_db + decibels(start.loss, rung.loss); };
  std::size_t best = 0;
  double best_merit = 0;
  for (std::size_t i = 1; i < ladder.size() && db_at(ladder[i - 1]) < kAmpleDb; ++i) {
    const double before = db_at(ladder[i - 1]);
    const double slowdown = ladder[i].time / start.time - 1;
    const double growth = ladder[i].bytes / start.bytes - 1;
    const bool little_to_lose = float_time < kWorthwhileSpeedup * start.time;
    const bool forced = before < kRuinedDb || (before < kFairDb + 2 * kMarginDb && little_to_lose);
    const bool too_large = growth > kUsualGrowth && ladder[i].bytes - start.bytes > kSlightGrowthBytes;
    if (!forced && (before < kPoorDb ? slowdown > kPoorTime : slowdown > kUsualTime || too_large)) break;
    const double merit =
        db_at(ladder[i]) - sqnr_db - kDbForTime * slowdown - kDbForSize * growth - kDbForLift * static_cast<double>(i);
    if (forced || before < kPoorDb || merit > best_merit) {
      best = i;
      best_merit = merit;
    }
  }
  return best + 1;
}

/// The rungs of the best leap from `count` rungs on, or `count` if there is none.
std::size_t leap_from(const std::vector<Rung>& ladder, std::size_t count, double sqnr_db, double float_time) {
  const Rung& start = ladder[count - 1];
  if (sqnr_db >= kGoodDb) return count;
  const double price = sqnr_db < kPoorDb ? kPoorLeapDbForTime : kLeapDbForTime;
  double best_merit = 0;
  for (std::size_t i = count; i < ladder.size() && float_time >= kWorthwhileSpeedup * ladder[i].time; ++i) {
    const double gain = decibels(start.loss, ladder[i].loss);
    const double merit =
        gain - price * (ladder[i].time / start.time - 1) - kDbForSize * (ladder[i].bytes / start.bytes - 1);
    if (gain >= kLeapDb && merit > best_merit) {
      count = i + 1;
      best_merit = merit;
    }
    if (sqnr_db + gain >= kGoodDb) break;
  }
  return count;
}

/// The fewest rungs from `least` on that satisfy, found by bisection; the whole ladder if none does.
template <typename Satisfies>
std::size_t fewest_rungs(std::size_t least, std::size_t most, Satisfies satisfies) {
  if (satisfies(least)) return least;
  for (++least; least < most;) {
    const std::size_t middle = (least + most) / 2;
    if (satisfies(middle)) {
      most = middle;
    } else {
      least = middle + 1;
    }
  }
  return most;
}

class Metric {
 public:
  Metric(const RefineSettings& settings, Monitor& monitor)
      : settings_(settings), monitor_(monitor), of_float_(of(settings.reference)) {}

  double drop(Draft draft) const { return of_float_ - of(realise(draft, settings_.target, monitor_)); }

 private:
  double of(const Graph& graph) const {
    const std::filesystem::path path = folder_.path() / "trial.onnx";
    write_onnx(graph, path, monitor_);
    const double value = settings_.options.metric(path);
    if (std::isnan(value)) fail_input("the metric gave NaN. It must give a number, higher for a better model");
    return value;
  }

  const RefineSettings& settings_;
  Monitor& monitor_;
  TemporaryFolder folder_;
  double of_float_;
};

}  // namespace

RefinementOutcome repair(Draft& draft, Score& score, const Harm& harm, const SpeedModel& speed, const Scorer& judge,
                         const RefineSettings& settings, Monitor& monitor) {
  const Options& options = settings.options;
  const bool demanded = options.min_sqnr || options.metric;
  Stage stage(monitor, "Repairing", 0, "trial");
  std::vector<Rung> ladder =
      build_ladder(draft, harm, speed, settings.target, demanded || score.sqnr_db < kFairDb, monitor);
  while (options.min_speedup && ladder.size() > 1 && speed.float_time() < *options.min_speedup * ladder.back().time)
    ladder.pop_back();
  const auto at = [&](std::size_t count) {
    Draft lifted = draft;
    climb(ladder, count, lifted.choices);
    return lifted;
  };
  std::map<std::size_t, Score> scores = {{1, score}};
  const auto score_at = [&](std::size_t count) {
    if (!scores.contains(count)) {
      Draft lifted = at(count);
      scores[count] = judge.score(lifted);
      stage.advance();
    }
    return scores[count];
  };
  // Lifting only removes error, so either measure may show it: one close call can hide it from the pooled one.
  const auto gain_at = [&](std::size_t count, std::size_t over) {
    return std::max(score_at(count).gain_over(score_at(over)), score_at(count).typical_db - score_at(over).typical_db);
  };

  std::size_t count = knee_of(ladder, score.sqnr_db, speed.float_time());
  std::string steered;
  if (options.metric) {
    const Metric metric(settings, monitor);
    std::map<std::size_t, double> drops;
    const auto within = [&](std::size_t rungs) {
      if (!drops.contains(rungs)) drops[rungs] = metric.drop(at(rungs));
      stage.advance();
      return drops[rungs] <= *options.max_drop;
    };
    count = fewest_rungs(1, ladder.size(), within);
    if (!within(count)) {
      fail_limit(
          "max_drop {} cannot be met: the metric falls by {:.4g} even with the most harmful layers lifted. Allow more",
          *options.max_drop, drops[count]);
    }
    steered = text("; the metric falls by {:.4g}", drops[count]);
  } else {
    if (gain_at(count, 1) <= 0) count = 1;
    const std::size_t leap = leap_from(ladder, count, score_at(count).sqnr_db, speed.float_time());
    if (gain_at(leap, count) >= kLeapDb / 2) count = leap;
    // Errors that ruin an output do not add up as the ladder assumes, so only trials can find where they end.
    if (score_at(count).sqnr_db < kRuinedDb && score_at(ladder.size()).sqnr_db >= kRuinedDb) {
      const double wanted = std::min(kFairDb, score_at(ladder.size()).sqnr_db - kMarginDb);
      count = fewest_rungs(count, ladder.size(), [&](std::size_t rungs) { return score_at(rungs).sqnr_db >= wanted; });
    }
  }
  if (options.min_sqnr) {
    count = fewest_rungs(count, ladder.size(),
                         [&](std::size_t rungs) { return score_at(rungs).sqnr_db >= *options.min_sqnr + kMarginDb; });
  }
  if (count == 1) return {"repair", false, "no layer is worth its cost in speed" + steered};

  const double gain = gain_at(count, 1);
  score = score_at(count);
  draft = at(count);
  std::size_t layers = 0;
  for (NodeId id = 0; id < std::ssize(draft.choices); ++id) {
    if (draft.choices[id] && draft.choices[id]->cause == Cause::sensitive && layer_of(draft.graph, id)) ++layers;
  }
  return {"repair", true, text("{:+.1f} dB from {} lifted{}", gain, counted(layers, "layer"), steered)};
}

}  // namespace octile
