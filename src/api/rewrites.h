#pragma once

// Which rewrites for speed a job makes, and what calibration must then tap.

#include <string>
#include <vector>

#include "api/job.h"
#include "calibrate/derive.h"
#include "refine/recipe.h"

namespace octile {

/// Those that --rewrites names, or else the target's. None where the result has no fixed ranges, where a table gives
/// the ranges by the names of the user's tensors, and for a compiler, which rewrites for itself.
std::vector<std::string> rewrites_for(const Options& options, const Target& target, const Recipe& recipe);

/// What to tap in the prepared model, and what then follows from that.
struct Taps {
  std::vector<TapRequest> requests;
  std::vector<Derivation> derivations;
};

Taps taps_for(const Job& job, const Recipe& recipe, const Draft& draft, const RangeChooser& chooser);

/// Rewrites the job's graph, and makes the first draft of that.
Draft first_draft(Job& job, const Recipe& recipe, const RangeChooser& chooser);

/// Says which rewrites were made, and which of those that the user named found nothing to change.
void note_rewrites(Job& job);

}  // namespace octile
