#include "refine/repair/lifts.h"

#include <algorithm>

#include "base/fail.h"
#include "refine/policy.h"

namespace octile {
namespace {

constexpr std::size_t kWeighedLifts = 40;
constexpr std::size_t kCandidates = 10;
// Nodes that the search may visit; a larger graph weighs fewer candidates, and then lifts several at a time.
constexpr std::size_t kSearchBudget = 600'000;
constexpr std::size_t kMostLifts = 80;
// Doubling the file counts as much as this share of time.
constexpr double kPriceOfSize = 0.1;
// Keeps lifts that cost next to nothing in the order of their gain.
constexpr double kLeastPrice = 0.002;

struct Candidate {
  double loss = 0;
  std::vector<std::pair<NodeId, Choice>> choices;
};

class LiftRanker {
 public:
  LiftRanker(const Draft& draft, const Sensitivity& sensitivity, const SpeedModel& speed, const Target& target)
      : graph_(draft.graph),
        sensitivity_(sensitivity),
        speed_(speed),
        target_(target),
        choices_(draft.choices),
        widens_(target.fully_integer && target.activations.wide_type != DataType::undefined),
        placement_(place(graph_, target, choices_)),
        lifts_{assess({}, placement_)} {}

  std::vector<Lift> rank(bool all, const Monitor& monitor) && {
    all = all || gains_no_speed(lifts_.front().time, speed_.float_time());
    const std::size_t weighed =
        std::clamp<std::size_t>(kSearchBudget / (kWeighedLifts * graph_.node_limit()), 1, kCandidates);
    while (lifts_.size() < (all ? kMostLifts : kWeighedLifts)) {
      monitor.check();
      std::vector<Candidate> candidates = list_candidates();
      if (lifts_.size() >= kWeighedLifts) merge_first(candidates, candidates.size() / 8);
      candidates.resize(std::min(candidates.size(), lifts_.size() < kWeighedLifts ? weighed : 1));
      if (!add_best(candidates)) break;
    }
    return std::move(lifts_);
  }

 private:
  bool may_lift(NodeId id) const {
    const std::optional<Choice>& choice = choices_[id];
    return !choice || choice->negotiable() || choice->cause == Cause::slower ||
           (choice->cause == Cause::sensitive && choice->precision == Precision::weights8);
  }

  Precision precision_without_quantizers(NodeId id) const {
    if (widens_) return Precision::int16;
    // Such a runtime turns the weights back into floats as it loads them, so they cost no time.
    const std::optional<Layer> layer = layer_of(graph_, id);
    const bool stores = layer && !target_.costs.empty() && layer->outputs * layer->width() >= kLeastStoredWeights;
    return stores ? Precision::weights8 : Precision::floating;
  }

  std::vector<Candidate> list_candidates() const {
    std::vector<Candidate> candidates;
    const auto add = [&](double loss, const std::vector<NodeId>& nodes, bool of_weights) {
      if (loss <= 0 || nodes.empty() || !std::ranges::all_of(nodes, [&](NodeId id) { return may_lift(id); })) return;
      Candidate& candidate = candidates.emplace_back(Candidate{loss});
      for (const NodeId id : nodes) {
        candidate.choices.emplace_back(
            id, Choice{of_weights ? Precision::floating : precision_without_quantizers(id), Cause::sensitive,
                       text("in 8 bits, the error {} alone left the answers at {:.0f} dB",
                            of_weights ? "of its weights" : "here", decibels(1, loss)),
                       choices_[id] ? choices_[id]->granularity : std::nullopt});
      }
    };
    for (const Group& group : placement_.groups)
      add(sensitivity_.of_group(placement_, group), nodes_needing(graph_, target_, placement_, group), false);
    for (const NodeId id : placement_.order) {
      if (!widens_ && placement_.nodes[id].precision != Precision::floating)
        add(sensitivity_.of_weights[id], {id}, true);
    }
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::loss);
    return candidates;
  }

  static void merge_first(std::vector<Candidate>& candidates, std::size_t count) {
    if (count == 0) return;
    auto& merged = candidates[0].choices;
    for (std::size_t i = 1; i < count; ++i)
      merged.insert(merged.end(), candidates[i].choices.begin(), candidates[i].choices.end());
    // Where two of them change one node, the later wins, and that must be the one that lifts it further.
    std::ranges::stable_partition(merged,
                                  [](const auto& entry) { return entry.second.precision != Precision::floating; });
  }

  Lift assess(const Candidate& candidate, const Placement& placement) const {
    Lift lift{candidate.choices, sensitivity_.total(placement), speed_.time_of(placement)};
    for (const NodeId id : placement.order) {
      const Tensor* weight =
          choices_[id] ? graph_.constant(graph_.node(id).input(graph_.node(id).is("Gather") ? 0 : 1)) : nullptr;
      if (weight != nullptr)
        lift.bytes +=
            static_cast<double>(weight->size()) * (placement.nodes[id].precision == Precision::floating ? 4 : 1);
    }
    return lift;
  }

  bool add_best(const std::vector<Candidate>& candidates) {
    const Lift& last = lifts_.back();
    std::optional<Lift> best;
    Placement best_placement;
    double best_worth = 0;
    for (const Candidate& candidate : candidates) {
      Choices tried = choices_;
      for (const auto& [id, choice] : candidate.choices) tried[id] = choice;
      Placement placement = place(graph_, target_, tried);
      const bool any_left = std::ranges::any_of(placement.order, [&](NodeId id) {
        return placement.nodes[id].precision != Precision::floating && layer_of(graph_, id);
      });
      Lift lift = assess(candidate, placement);
      const double price =
          std::max(0.0, lift.time / last.time - 1) + kPriceOfSize * (lift.bytes / last.bytes - 1) + kLeastPrice;
      const double worth = (last.loss - lift.loss) / price;
      if (!any_left || worth <= best_worth) continue;
      best_worth = worth;
      best = std::move(lift);
      best_placement = std::move(placement);
    }
    if (!best) return false;
    for (const auto& [id, choice] : best->choices) choices_[id] = choice;
    placement_ = std::move(best_placement);
    lifts_.push_back(std::move(*best));
    return true;
  }

  const Graph& graph_;
  const Sensitivity& sensitivity_;
  const SpeedModel& speed_;
  const Target& target_;
  Choices choices_;
  bool widens_;
  Placement placement_;
  std::vector<Lift> lifts_;
};

}  // namespace

std::vector<Lift> rank_lifts(const Draft& draft, const Sensitivity& sensitivity, const SpeedModel& speed,
                             const Target& target, bool all, const Monitor& monitor) {
  return LiftRanker(draft, sensitivity, speed, target).rank(all, monitor);
}

Draft with_lifts(Draft draft, std::span<const Lift> lifts, std::size_t count) {
  for (const Lift& lift : lifts.first(count + 1)) {
    for (const auto& [id, choice] : lift.choices) draft.choices[id] = choice;
  }
  return draft;
}

}  // namespace octile
