#pragma once

// From statistics to what a draft needs: ranges and sizes.

#include <functional>
#include <optional>

#include "calibrate/ranges.h"
#include "calibrate/statistics.h"
#include "plan/draft.h"
#include "plan/scopes/scopes.h"
#include "plan/sizes.h"

namespace octile {

struct RangeGoal {
  Method method = Method::automatic;
  std::optional<double> percentile;
  bool wide = false;    ///< activations have 16 bits
  bool refined = true;  ///< octile may narrow the ranges that the user left to it
};

/// Chooses ranges as the goal and the overrides ask.
class RangeChooser {
 public:
  RangeChooser(const Graph& graph, const Target& target, const RangeGoal& goal, const Scopes& scopes);

  /// Notes what the overrides ask for the graph's values. Call it again for a rewritten graph, which has new ones.
  void follow_overrides(const Graph& graph, const Target& target, const Scopes& scopes);

  /// Whether any value's method reads a histogram, leaving aside what refining may try.
  bool needs_histograms() const;
  /// Whether the user left the value's range to octile.
  bool is_free(const std::string& value) const;
  bool is_fixed(const std::string& value) const { return fixed_.contains(value); }
  Method method_of(const std::string& value) const;
  /// Ranges that nothing may change, from a table. An override's range still wins.
  void fix(const Ranges& ranges) { fixed_.insert(ranges.begin(), ranges.end()); }
  /// A range for every value of `graph` that has statistics, and for those that follow from them.
  Ranges choose_all(const Graph& graph, const StatisticsData& statistics, int threads) const;
  /// `automatic` is min-max, less the ends on which the activation that follows is flat.
  Range choose(const Graph& graph, ValueId value, const Sketch& sketch, Method method) const;

 private:
  Method method_;
  RangeSettings settings_;
  bool sees_through_;
  std::map<std::string, Method> methods_;
  Ranges fixed_;
};

/// Null if the value was never given a finite number.
const ValueStatistics* statistics_of(const StatisticsData& statistics, const Value& value);

AllChannelFacts channel_facts(const StatisticsData& statistics);
Sizes measured_sizes(const Graph& graph, const StatisticsData& statistics);

}  // namespace octile
