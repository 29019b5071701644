#pragma once

// What can be lifted in a draft, and what each lift would leave. Both rankings of lifts work through this.

#include <cstddef>
#include <vector>

#include "refine/repair/lifts.h"

namespace octile {

/// The changes that remove one source of error.
struct LiftOption {
  double loss = 0;  ///< of that source alone
  std::vector<std::pair<NodeId, Choice>> choices;
};

/// 0 unless the node is a layer with a constant weight.
double weight_count(const Graph& graph, NodeId id);
inline double bytes_for_weight(const Choice& choice) {
  return choice.precision == Precision::floating ? 4 : choice.narrow_weights ? 0.5 : 1;
}

class LiftSearch {
 public:
  LiftSearch(const Draft& draft, const LiftFacts& facts);

  /// For the lifts made so far, the greatest loss first.
  std::vector<LiftOption> options() const;
  /// What each option would leave. Nothing if that is a model wholly in float.
  std::vector<std::optional<Lift>> weigh(std::span<const LiftOption> options) const;
  void make(Lift lift);
  /// How many options each round may weigh, so that a large graph is no slower to search.
  std::size_t weighable() const;

  const Placement& placement() const { return placement_; }
  std::vector<Lift> lifts;  ///< the first lifts nothing

 private:
  bool may_lift(NodeId id) const;
  Choice without_quantizers(NodeId id, double loss) const;
  std::optional<Choice> with_finer_weights(NodeId id, double loss) const;
  std::optional<Lift> weigh_one(const LiftOption& option) const;
  Lift assess(const LiftOption& option, const Placement& placement) const;

  const Graph& graph_;
  const LiftFacts& facts_;
  Choices choices_;
  bool widens_;
  Placement placement_;
};

}  // namespace octile
