#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <string>

#include "refine/evidence.h"

namespace octile {

/// A list of repairs in their order of worth, of which any number can be made. Each trial is run only once.
class Repairs {
 public:
  /// `with` gives the draft with that many repairs, up to `most`. With none, it is the current draft.
  Repairs(std::size_t most, std::function<Draft(std::size_t)> with, Evidence& evidence);

  const Score& score_at(std::size_t count);
  /// The fewest from `least` on that satisfy, found by bisection. All of them if no count does.
  std::size_t fewest(std::size_t least, const std::function<bool(std::size_t)>& satisfies) const;
  /// The fewest that meet the user's needs. A need is a floor, so these are never fewer than `least`. Throws if the
  /// metric falls too far even with all of them.
  std::size_t fewest_for_needs(std::size_t least);
  /// What the metric lost at that count, for the summary. Empty if none was asked for.
  std::string describe_drop(std::size_t count) const;

 private:
  std::size_t most_;
  std::function<Draft(std::size_t)> with_;
  Evidence& evidence_;
  std::map<std::size_t, Score> scores_;
  std::map<std::size_t, double> drops_;
  Stage stage_;
};

}  // namespace octile
