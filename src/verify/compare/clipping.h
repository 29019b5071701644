#pragma once

#include <deque>
#include <vector>

#include "calibrate/sketch.h"
#include "octile/compare.h"
#include "runtime/session.h"
#include "verify/compare/match.h"

namespace octile {

/// Watches what each QuantizeLinear node with one fixed scale is given.
class ClippingWatch {
 public:
  ClippingWatch(const Graph& quantized, const Matching& matching);

  /// For one session, run by one thread at a time. The watch must outlive it.
  std::vector<Tap> taps();
  /// Of the quantizers that some sample reached.
  std::vector<Clipping> results() const;

 private:
  struct Counter {
    Clipping result;
    Range kept;  ///< values that round to a code
    std::uint64_t outside = 0;
  };
  struct Watched {
    ValueId value = kNone;
    std::optional<Range> dropped_clip;
    Sketch sketch;
    std::vector<Counter> counters;
  };
  static void observe(Watched& watched, std::span<const float> values);

  std::deque<Watched> watched_;
};

/// Spreads a sketch's counts over equal bins between its extremes.
std::vector<std::uint64_t> equal_bins(const Sketch& sketch);

}  // namespace octile
