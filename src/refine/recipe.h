#pragma once

// What one run does, in terms that name no mode and no effort. `recipe_for` makes it from the options.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "calibrate/choose.h"
#include "calibrate/keeper.h"
#include "octile/report.h"
#include "plan/draft.h"

namespace octile {

class Evidence;

/// What a step has to tell the user. Nothing, as opposed to an empty list, means that it left the draft as it was.
using Outcomes = std::optional<std::vector<RefinementOutcome>>;

inline const Outcomes kChangedQuietly(std::in_place);

inline Outcomes outcome(Refinement refinement, std::string detail, bool kept = true) {
  return std::vector{RefinementOutcome{std::string(name_of(refinement)), kept, std::move(detail)}};
}

enum class Acceptance {
  always,
  by_itself,       ///< the step runs trials of its own, and tells the evidence if it changes the draft
  if_better,       ///< on samples that did not shape the change
  unless_worse,    ///< on those, if trials can be afforded: its gain is nearly sure, but larger errors may hide it
  if_never_worse,  ///< also on the worst of those samples, since the step clips rare values
};

/// How samples go through the model while it is refined.
enum class Walk { whole_model, in_parts };

/// How much a run may spend. Work is counted in multiply-adds, never in seconds, so that every run gives one result.
struct Budget {
  KeepLimits keep;                            ///< the samples that are held for refining and the check
  double check_products = 0;                  ///< for each of the two models in the final check
  std::size_t check_share = 1;                ///< the check takes at most one in this many of the kept samples
  double work = 0;                            ///< on trials, as a multiple of the usual amount
  double judge_share = 0.05;                  ///< of that work, on each trial
  double fit_share = 0.3, probe_share = 0.4;  ///< likewise, on Hessians and on sensitivity
  std::size_t most_judging = 0;               ///< samples
  std::size_t enough_fitting = 0;             ///< samples, if they hold the patches that Hessians need
  std::size_t most_probes = 0;                ///< runs of the model that measure the layers' sensitivity
  bool ranks_all_layers = false;              ///< it spends them all, and does not stop once no layer stands out
  std::size_t probed_rows = 0;                ///< the same in parts, as rows of each layer's input
  std::size_t hessian_rows = 0;               ///< patches for each layer
  std::size_t hessian_block = 0;              ///< columns
  std::uint64_t hessian_bytes = 0;            ///< at a time
};

/// The quality that the user demands.
struct Needs {
  std::optional<double> min_sqnr, min_speedup, max_drop, max_lifted;

  bool of_accuracy() const { return min_sqnr || max_drop; }
};

struct Recipe {
  struct Step {
    Outcomes (*apply)(Draft&, Evidence&);
    Acceptance acceptance = Acceptance::always;
    bool lifts = false;        ///< it takes layers out of 8 bits, which it may only within `Needs::max_lifted`
    bool is_fallback = false;  ///< it runs only if the step before it changed nothing
  };

  Goal goal;
  RangeGoal ranges;
  std::vector<Step> steps;
  std::set<Refinement> refinements;  ///< that the steps may make
  Walk walk = Walk::whole_model;
  Budget budget;
  Needs needs;
  Task task = Task::automatic;
  bool may_rewrite = false;        ///< the graph may take another form for speed
  bool splits_vocabulary = false;  ///< the rows of common tokens become a weight of their own
  bool lists_candidates = false;   ///< repair leaves the drafts that it passed over, for the report

  bool allows(Refinement refinement) const { return refinements.contains(refinement); }
  bool runs_trials() const { return budget.work > 0; }
};

}  // namespace octile
