#pragma once

#include <span>
#include <vector>

#include "base/monitor.h"
#include "octile/plan.h"
#include "plan/weight_formats.h"
#include "refine/measure/hessian.h"

namespace octile {

struct RoundedWeight {
  Quantizer quantizer;
  Tensor codes;               ///< one a byte, in the shape of the first reader's constant
  double weight_error = 0;    ///< the mean square that such steps give
  double relative_error = 0;  ///< the weighted squared errors over the squared weights; 0 with samples
  std::vector<float> noise;   ///< the mean square of each output's error; empty without samples
};

struct RoundingSettings {
  bool search = false;  ///< for each block's scale
  bool compensate = false;
  bool spill = false;  ///< keep the codes in a temporary file
  float least_scale = 1e-30F;
};

/// What is known of a layer's inputs. Each part may be empty.
struct InputKnowledge {
  std::span<const float> factors;  ///< that each column of the weight is multiplied by before rounding
  const Gram* gram = nullptr;      ///< of the inputs, divided by those factors
};

/// Works through a matrix in slabs of rows. Throws if the weight is not finite.
RoundedWeight round_weight(const Graph& graph, const StoredWeight& weight, const RoundingSettings& settings,
                           const InputKnowledge& inputs, const Monitor& monitor);

/// Symmetric codes up to `limit` for any constant, with a scale for each index of `axis`, or one in all.
RoundedWeight round_channels(const Graph& graph, Use reader, std::optional<int> axis, std::int32_t limit,
                             float least_scale);

/// The squared error of the nearest codes, with each column's weighted by its importance.
double rounding_error(std::span<const float> rows, std::span<const float> importance, const StorageFormat& format);

}  // namespace octile
