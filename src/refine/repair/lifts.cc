#include "refine/repair/lifts.h"

#include <algorithm>

#include "base/fail.h"
#include "judge/fidelity.h"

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
  std::vector<NodeId> nodes;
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
    return !choices_[id] || choices_[id]->negotiable() || choices_[id]->cause == Cause::slower;
  }

  std::vector<Candidate> list_candidates() const {
    std::vector<Candidate> candidates;
    for (const Group& group : placement_.groups) {
      candidates.push_back(
          {sensitivity_.of_group(placement_, group), nodes_needing(graph_, target_, placement_, group)});
    }
    for (const NodeId id : placement_.order) {
      if (!widens_ && placement_.nodes[id].precision != Precision::floating)
        candidates.push_back({sensitivity_.of_weights[id], {id}});
    }
    std::erase_if(candidates, [&](const Candidate& each) {
      return each.loss <= 0 || each.nodes.empty() ||
             !std::ranges::all_of(each.nodes, [&](NodeId id) { return may_lift(id); });
    });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::loss);
    return candidates;
  }

  static void merge_first(std::vector<Candidate>& candidates, std::size_t count) {
    for (std::size_t i = 1; i < count; ++i)
      candidates[0].nodes.insert(candidates[0].nodes.end(), candidates[i].nodes.begin(), candidates[i].nodes.end());
  }

  Lift assess(const Candidate& candidate, const Placement& placement) const {
    Lift lift{candidate.nodes, lifted(candidate), sensitivity_.total(placement), speed_.time_of(placement)};
    for (const NodeId id : placement.order) {
      const Tensor* weight =
          choices_[id] ? graph_.constant(graph_.node(id).input(graph_.node(id).is("Gather") ? 0 : 1)) : nullptr;
      if (weight != nullptr)
        lift.bytes +=
            static_cast<double>(weight->size()) * (placement.nodes[id].precision == Precision::floating ? 4 : 1);
    }
    return lift;
  }

  Choice lifted(const Candidate& candidate) const {
    return {widens_ ? Precision::int16 : Precision::floating, Cause::sensitive,
            text("in 8 bits, the error here alone left the outputs at {:.0f} dB", decibels(1, candidate.loss))};
  }

  bool add_best(const std::vector<Candidate>& candidates) {
    const Lift& last = lifts_.back();
    std::optional<Lift> best;
    Placement best_placement;
    double best_worth = 0;
    for (const Candidate& candidate : candidates) {
      Choices tried = choices_;
      for (const NodeId id : candidate.nodes) tried[id] = lifted(candidate);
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
    for (const NodeId id : best->nodes) choices_[id] = best->lifted;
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
    for (const NodeId id : lift.nodes) draft.choices[id] = lift.lifted;
  }
  return draft;
}

}  // namespace octile
