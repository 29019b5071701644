#include "refine/repair/mixed_precision.h"

#include <algorithm>

#include "base/fail.h"

namespace octile {
namespace {

constexpr std::size_t kWeighedRungs = 40;
constexpr std::size_t kCandidates = 10;
// Nodes that the search may visit; a larger graph weighs fewer candidates, and then lifts several at a time.
constexpr std::size_t kSearchBudget = 600'000;
constexpr std::size_t kMostRungs = 80;
// Doubling the file counts as much as this share of time.
constexpr double kPriceOfSize = 0.1;
// Keeps lifts that cost next to nothing in the order of their gain.
constexpr double kLeastPrice = 0.002;

struct Candidate {
  double harm = 0;
  std::vector<NodeId> nodes;
};

class LadderBuilder {
 public:
  LadderBuilder(const Draft& draft, const Harm& harm, const SpeedModel& speed, const Target& target)
      : graph_(draft.graph),
        harm_(harm),
        speed_(speed),
        target_(target),
        choices_(draft.choices),
        widens_(target.fully_integer && target.activations.wide_type != DataType::undefined),
        placement_(place(graph_, target, choices_)),
        ladder_{assess({}, placement_)} {}

  std::vector<Rung> build(bool whole, const Monitor& monitor) && {
    const std::size_t weighed =
        std::clamp<std::size_t>(kSearchBudget / (kWeighedRungs * graph_.node_limit()), 1, kCandidates);
    while (ladder_.size() < (whole ? kMostRungs : kWeighedRungs)) {
      monitor.check();
      std::vector<Candidate> candidates = list_candidates();
      if (ladder_.size() >= kWeighedRungs) merge_first(candidates, candidates.size() / 8);
      candidates.resize(std::min(candidates.size(), ladder_.size() < kWeighedRungs ? weighed : 1));
      if (!add_best(candidates)) break;
    }
    return std::move(ladder_);
  }

 private:
  bool may_lift(NodeId id) const {
    return !choices_[id] || choices_[id]->negotiable() || choices_[id]->cause == Cause::slower;
  }

  std::vector<Candidate> list_candidates() const {
    std::vector<Candidate> candidates;
    for (const Group& group : placement_.groups) {
      candidates.push_back({harm_.of_group(placement_, group), nodes_needing(graph_, target_, placement_, group)});
    }
    for (const NodeId id : placement_.order) {
      if (!widens_ && placement_.nodes[id].precision != Precision::floating)
        candidates.push_back({harm_.of_weights[id], {id}});
    }
    std::erase_if(candidates, [&](const Candidate& each) {
      return each.harm <= 0 || each.nodes.empty() ||
             !std::ranges::all_of(each.nodes, [&](NodeId id) { return may_lift(id); });
    });
    std::ranges::stable_sort(candidates, std::greater(), &Candidate::harm);
    return candidates;
  }

  static void merge_first(std::vector<Candidate>& candidates, std::size_t count) {
    for (std::size_t i = 1; i < count; ++i)
      candidates[0].nodes.insert(candidates[0].nodes.end(), candidates[i].nodes.begin(), candidates[i].nodes.end());
  }

  Rung assess(const Candidate& candidate, const Placement& placement) const {
    Rung rung{candidate.nodes, lifted(candidate), harm_.total(placement), speed_.time_of(placement)};
    for (const NodeId id : placement.order) {
      const Tensor* weight = choices_[id] ? graph_.constant(graph_.node(id).input(1)) : nullptr;
      if (weight != nullptr)
        rung.bytes +=
            static_cast<double>(weight->size()) * (placement.nodes[id].precision == Precision::floating ? 4 : 1);
    }
    return rung;
  }

  Choice lifted(const Candidate& candidate) const {
    return {widens_ ? Precision::int16 : Precision::floating, Cause::sensitive,
            text("in 8 bits, the error here alone left the outputs at {:.0f} dB", decibels(1, candidate.harm))};
  }

  bool add_best(const std::vector<Candidate>& candidates) {
    const Rung& last = ladder_.back();
    std::optional<Rung> best;
    Placement best_placement;
    double best_worth = 0;
    for (const Candidate& candidate : candidates) {
      Choices tried = choices_;
      for (const NodeId id : candidate.nodes) tried[id] = lifted(candidate);
      Placement placement = place(graph_, target_, tried);
      const bool any_left = std::ranges::any_of(placement.order, [&](NodeId id) {
        return placement.nodes[id].precision != Precision::floating && layer_of(graph_, id);
      });
      Rung rung = assess(candidate, placement);
      const double price =
          std::max(0.0, rung.time / last.time - 1) + kPriceOfSize * (rung.bytes / last.bytes - 1) + kLeastPrice;
      const double worth = (last.loss - rung.loss) / price;
      if (!any_left || worth <= best_worth) continue;
      best_worth = worth;
      best = std::move(rung);
      best_placement = std::move(placement);
    }
    if (!best) return false;
    for (const NodeId id : best->nodes) choices_[id] = best->lifted;
    placement_ = std::move(best_placement);
    ladder_.push_back(std::move(*best));
    return true;
  }

  const Graph& graph_;
  const Harm& harm_;
  const SpeedModel& speed_;
  const Target& target_;
  Choices choices_;
  bool widens_;
  Placement placement_;
  std::vector<Rung> ladder_;
};

}  // namespace

std::vector<Rung> build_ladder(const Draft& draft, const Harm& harm, const SpeedModel& speed, const Target& target,
                               bool whole, const Monitor& monitor) {
  return LadderBuilder(draft, harm, speed, target).build(whole, monitor);
}

void climb(const std::vector<Rung>& ladder, std::size_t count, Choices& choices) {
  for (const Rung& rung : std::span(ladder).first(count)) {
    for (const NodeId id : rung.nodes) choices[id] = rung.lifted;
  }
}

}  // namespace octile
