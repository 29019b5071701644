#include "refine/repair/lifts.h"

#include <algorithm>

#include "plan/widths.h"
#include "refine/policy.h"
#include "refine/repair/lift_options.h"

namespace octile {
namespace {

// After this many, several are lifted at a time.
constexpr std::size_t kWeighedLifts = 40;
constexpr std::size_t kMostLifts = 80;
// Doubling the file counts as much as this share of time.
constexpr double kPriceOfSize = 0.1;
// Keeps lifts that cost next to nothing in the order of their gain.
constexpr double kLeastPrice = 0.002;

void merge_first(std::vector<LiftOption>& options, std::size_t count) {
  if (count == 0) return;
  auto& merged = options[0].choices;
  for (std::size_t i = 1; i < count; ++i)
    merged.insert(merged.end(), options[i].choices.begin(), options[i].choices.end());
  // Where two of them change one node, the later wins, and that must be the one that lifts it further.
  std::ranges::stable_partition(merged,
                                [](const auto& entry) { return entry.second.precision != Precision::floating; });
}

double price_in_speed(const Lift& last, const Lift& lift) {
  return std::max(0.0, lift.time / last.time - 1) + kPriceOfSize * (lift.bytes / last.bytes - 1) + kLeastPrice;
}

/// Makes the lift that gains most for its price among the first `count` options, if any gains within the budget.
bool make_best(LiftSearch& search, std::span<const LiftOption> options, std::size_t count,
               const std::function<double(const Lift&, const Lift&)>& price_of, const LiftBudget& budget = {}) {
  const Lift& last = search.lifts.back();
  std::optional<Lift> best;
  double best_worth = 0;
  std::vector<std::optional<Lift>> weighed = search.weigh(options.first(std::min(count, options.size())));
  for (std::optional<Lift>& lift : weighed) {
    if (!lift || !budget.holds(*lift)) continue;
    const double worth = (last.loss - lift->loss) / price_of(last, *lift);
    if (worth <= best_worth) continue;
    best_worth = worth;
    best = std::move(lift);
  }
  if (!best) return false;
  search.make(std::move(*best));
  return true;
}

/// The last lift with the multiply-adds and weights of the option's own nodes added. That needs no placement.
Lift roughly(const LiftSearch& search, const LiftOption& option, const Graph& graph, const LiftFacts& facts) {
  const Lift& last = search.lifts.back();
  Lift lift{.time = last.time, .bytes = last.bytes, .lifted = last.lifted, .wide_weights = last.wide_weights};
  for (const auto& [id, choice] : option.choices) {
    const Choice& now = search.placement().nodes[id];
    if (is_lifted(choice.precision) && !is_lifted(now.precision)) lift.lifted += facts.product_shares[id];
    const double size = weight_count(graph, id);
    lift.bytes += size * (bytes_for_weight(choice) - bytes_for_weight(now));
    if (now.narrow_weights && !choice.narrow_weights) lift.wide_weights += size;
  }
  return lift;
}

void spend(LiftSearch& search, const Graph& graph, const LiftFacts& facts, const LiftBudget& usual,
           const LiftBudget& budget, const Monitor& monitor) {
  // Each whole budget costs 1, and so does doubling the file.
  constexpr double kPriceOfTime = 0.5, kLeastBudget = 0.01;
  // A lift must remove this share of the loss.
  constexpr double kLeastGain = 1e-4;
  const auto price_of = [&](const Lift& last, const Lift& lift) {
    const double narrow =
        usual.wide_weights ? (lift.wide_weights - last.wide_weights) / std::max(*usual.wide_weights, 1.0) : 0;
    const double weights = narrow + (lift.bytes - last.bytes) / search.lifts.front().bytes;
    return std::max(0.0, lift.lifted - last.lifted) / std::max(usual.lifted, kLeastBudget) + weights +
           kPriceOfTime * price_in_speed(last, lift);
  };
  for (bool made = true; made;) {
    monitor.check();
    std::vector<LiftOption> options;
    for (LiftOption& option : search.options()) {
      const Lift rough = roughly(search, option, graph, facts);
      if (!budget.holds(rough) || option.loss < kLeastGain * search.lifts.back().loss) continue;
      option.loss /= price_of(search.lifts.back(), rough);
      options.push_back(std::move(option));
    }
    std::ranges::stable_sort(options, std::greater(), &LiftOption::loss);
    made = false;
    for (std::size_t first = 0; first < options.size() && !made; first += search.weighable())
      made = make_best(search, std::span(options).subspan(first), search.weighable(), price_of, budget);
  }
}

}  // namespace

bool LiftBudget::holds(const Lift& lift) const {
  return lift.lifted <= lifted + kShareSlack && lift.wide_weights <= wide_weights.value_or(lift.wide_weights);
}

std::vector<Lift> rank_lifts(const Draft& draft, const LiftFacts& facts, bool all, const Monitor& monitor) {
  LiftSearch search(draft, facts);
  all = all || gains_no_speed(search.lifts.front().time, facts.speed.float_time());
  while (search.lifts.size() < (all ? kMostLifts : kWeighedLifts)) {
    monitor.check();
    std::vector<LiftOption> options = search.options();
    const bool merges = search.lifts.size() >= kWeighedLifts;
    if (merges) merge_first(options, options.size() / 8);
    if (!make_best(search, options, merges ? 1 : search.weighable(), price_in_speed)) break;
  }
  return std::move(search.lifts);
}

std::vector<Lift> rank_lifts_for_budget(const Draft& draft, const LiftFacts& facts, const LiftBudget& budget,
                                        std::span<const Lift> made, const LiftBudget& limit, const Monitor& monitor) {
  LiftSearch search(draft, facts);
  for (const Lift& lift : made) search.make(lift);
  spend(search, draft.graph, facts, budget, limit, monitor);
  return std::move(search.lifts);
}

Draft with_lifts(Draft draft, std::span<const Lift> lifts, std::size_t count) {
  for (const Lift& lift : lifts.first(count + 1)) {
    for (const auto& [id, choice] : lift.choices) draft.choices[id] = choice;
  }
  return draft;
}

}  // namespace octile
