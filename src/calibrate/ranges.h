#pragma once

#include <functional>

#include "calibrate/sketch.h"
#include "octile/options.h"
#include "octile/plan.h"

namespace octile {

struct RangeSettings {
  int levels = 256;
  bool symmetric = false;     ///< the grid is centred on zero, even if the values are not
  bool clips_evenly = false;  ///< a percentile is of the magnitudes, even if the grid is not centred
  double percentile = 99.999;
  /// For `mse`: the function that the values pass through next, such as SiLU, if the error after it is what counts.
  std::function<float(float)> effect;
};

/// Whether the method reads more than the extremes.
bool needs_histogram(Method method);

/// A finite range within the sketch's extremes, widened to hold zero. `method` is not `automatic`.
Range choose_range(const Sketch& sketch, Method method, const RangeSettings& settings = {});

/// The mean squared error, clipping and rounding together, of quantizing the sketch's values to `range`.
double expected_error(const Sketch& sketch, Range range, const RangeSettings& settings = {});

}  // namespace octile
