#pragma once

// How a budget is shared out for one model.

#include <cstddef>
#include <cstdint>

#include "refine/recipe.h"

namespace octile {

struct Workload {
  double products = 0;  ///< multiply-adds in one run
  std::size_t nodes = 0, layers = 0;
  double weights = 0;  ///< of those layers
  std::size_t calibration_runs = 0;
  double output_bytes = 0;                        ///< of one run
  double kernel_weights = 0, kernel_outputs = 0;  ///< of the convolutions, in one run

  /// Whether so few runs are quicker if the runtime leaves the convolutions' weights as they are stored.
  bool is_brief(std::size_t runs) const;
};

Workload workload_of(const Graph& graph, const Sizes& sizes, std::size_t calibration_runs);

struct Allowance {
  bool fits = false;        ///< refining fits in memory
  bool affordable = false;  ///< the work allowed covers one trial of each refinement
  // Of the kept samples, the first are for the final check. The next judge the refinements, and the rest shape them.
  // Where there are too few, they serve twice.
  std::size_t checking = 0, judging = 0, fitting = 0;
  std::size_t answers = 0;  ///< samples whose outputs may be held at once
  std::size_t probes = 0;   ///< runs of the model, in all
  std::uint64_t hessian_bytes = 0;
};

/// `spare` is the memory that is left beyond calibration's needs.
Allowance allowance_for(const Workload& workload, const Budget& budget, std::size_t kept, std::uint64_t spare);

}  // namespace octile
